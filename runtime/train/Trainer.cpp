// A step changes nothing that a checkpoint holds until its update, so an interrupt need not wait
// for more than a micro-batch.
#include "runtime/train/Trainer.h"

#include "runtime/base/Error.h"
#include "runtime/base/Interrupts.h"
#include "runtime/base/Progress.h"
#include "runtime/io/model/ModelDirectory.h"
#include "runtime/tasks/TaskModel.h"
#include "runtime/train/ModelFiles.h"
#include "runtime/train/OutputDirectory.h"

#include <cmath>

namespace kiln {

TrainLog::TrainLog(TrainerState &state, const Schedule &schedule,
                   const std::filesystem::path &outputDir, bool toTensorboard)
    : state(state), schedule(schedule) {
  // A resumed run writes to the same directory, so TensorBoard shows one continuous curve.
  if (toTensorboard)
    events.emplace(outputDir / "runs" / "kiln", state.step + 1);
}

void TrainLog::record(Json values) {
  // JSON cannot represent the non-finite norm of a step that overflowed.
  std::erase_if(values.get_ref<Json::object_t &>(), [](const auto &entry) {
    return !std::isfinite(entry.second.template get<double>());
  });
  values["epoch"] = schedule.epochsAfter(state.step);
  std::string line = fmt::format("step {}/{}", state.step, schedule.totalSteps);
  for (const auto &entry : values.items()) {
    const std::string &key = entry.key();
    line += fmt::format(", {} {:.6g}", key, entry.value().get<double>());
    std::string tag = key.starts_with("eval_") ? "eval/" + key.substr(5)
                      : key == "perplexity"    ? "eval/" + key
                                               : "train/" + key;
    if (events)
      events->addScalar(tag, state.step, entry.value().get<float>());
  }
  inform(line);
  values["step"] = state.step;
  state.logHistory.push_back(std::move(values));
}

Trainer::Trainer(TrainingSetup given, TrainerState start)
    : setup(std::move(given)), state(std::move(start)),
      stepper(setup.model.mesh(), setup.objective),
      log(state, setup.schedule, setup.directory.path(), setup.options.reportToTensorboard),
      firstStep(state.step) {}

Json Trainer::train() {
  auto start = std::chrono::steady_clock::now();
  try {
    takeSteps();
  } catch (const Error &error) {
    // The InterruptDelay ends the process as this error unwinds past it, so a failure to save must
    // be reported here.
    if (error.status() == ExitStatus::Interrupted)
      runReportingErrors([&] {
        saveCheckpoint();
        if (std::filesystem::exists(setup.directory.checkpoint(state.step)))
          inform("to continue, repeat the command with --resume_from_checkpoint True");
        return error.status();
      });
    throw;
  }
  return finish(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
}

void Trainer::takeSteps() {
  uint64_t total = setup.schedule.totalSteps;
  Progress progress("steps", total, firstStep);
  // An interrupt may have come between a step and its evaluation.
  evaluateAndSaveIfDue();
  while (state.step < total && !hasStoppedEarly()) {
    progress.annotate(fmt::format("loss {:.4f}", takeStep()));
    progress.advance();
    evaluateAndSaveIfDue();
  }
  InterruptDelay::throwIfInterrupted();
  if (state.step < total)
    inform(fmt::format("stopping early, because {} has not improved in {} evaluations",
                       setup.options.metricForBestModel, state.evaluationsWithoutGain));
}

double Trainer::takeStep() {
  std::vector<Example> batch = setup.batchAfter(state.step);
  double rate = setup.schedule.learningRate(state.updates);
  auto [loss, norm] = stepper.step(batch, setup.options.adam, rate, setup.seed, state);
  if (std::isfinite(loss)) {
    state.loss.add(loss);
    state.lossSinceLog.add(loss);
  }
  examplesSeen += batch.size();
  checkpointIsCurrent = evaluationIsCurrent = false;

  if (setup.schedule.logging.isDueAfter(state.step) ||
      (state.step == 1 && setup.options.loggingFirstStep))
    log.record({{"loss", std::exchange(state.lossSinceLog, {}).value()},
                {"grad_norm", norm},
                {"learning_rate", rate}});
  return loss;
}

void Trainer::evaluateAndSaveIfDue() {
  bool saves = setup.schedule.saving.isDueAfter(state.step);
  if (setup.schedule.evaluation.isDueAfter(state.step) && state.lastEvaluatedStep != state.step) {
    Json scores = setup.evaluate();
    state.lastEvaluatedStep = state.step;
    evaluationIsCurrent = true;
    checkpointIsCurrent = false;
    if (const std::string &metric = setup.options.metricForBestModel; !metric.empty())
      recordScore(scores.value(metric, double{NAN}), saves);
    log.record(std::move(scores));
  }
  if (saves)
    saveCheckpoint();
}

bool Trainer::isBetter(double score, double best) const {
  return setup.options.greaterIsBetter.value_or(true) ? score > best : score < best;
}

void Trainer::recordScore(double score, bool isSaved) {
  ++state.evaluationsWithoutGain;
  if (!std::isfinite(score))
    return;
  if (!std::exchange(state.hasScore, true) || isBetter(score, state.bestScore)) {
    state.bestScore = score;
    state.evaluationsWithoutGain = 0;
  }
  if (isSaved && (state.best.step == 0 || isBetter(score, state.best.metric)))
    state.best = {state.step, score, setup.directory.checkpoint(state.step)};
}

bool Trainer::hasStoppedEarly() const {
  uint64_t patience = setup.options.earlyStoppingPatience;
  return patience > 0 && state.evaluationsWithoutGain >= patience;
}

void Trainer::saveCheckpoint() {
  if (!checkpointIsCurrent) {
    setup.directory.writeCheckpoint(state.step, [&](const std::filesystem::path &directory) {
      setup.files.saveModel(directory);
      setup.files.saveMoments(directory);
      state.save(directory, setup.schedule);
    });
    checkpointIsCurrent = true;
    // After the last step, the old model and results are kept, because they are about to be
    // overwritten in a way that preserves their permissions.
    setup.directory.removeStale([&](const std::string &name) {
      return state.step == setup.schedule.totalSteps &&
             (isModelFileName(name) || isResultFileName(name));
    });
    inform(fmt::format("saved '{}'", setup.directory.checkpoint(state.step).string()));
  }
  setup.directory.pruneCheckpoints(setup.options.saveTotalLimit, state.step, state.best.step);
}

Json Trainer::finish(double seconds) {
  if (state.updates == 0)
    warn("every step overflowed fp16 and was skipped, so the weights are unchanged; take more "
         "steps, or compile with --bf16");
  setup.model.mesh().clearState();
  if (const BestCheckpoint &best = state.best;
      setup.options.loadBestModelAtEnd && best.step > 0 && best.step != state.step) {
    inform(fmt::format("loading the best model, '{}', whose {} is {:.6g}", best.directory,
                       setup.options.metricForBestModel, best.metric));
    setup.model.mesh().releaseMemory();
    setup.files.loadModel(best.directory);
    evaluationIsCurrent = false;
  }
  Json results = {{"train_loss", state.loss.value()},
                  {"train_runtime", seconds},
                  {"train_samples_per_second", examplesSeen / seconds},
                  {"train_steps_per_second", (state.step - firstStep) / seconds}};
  log.record(results);
  results["epoch"] = setup.schedule.epochsAfter(state.step);
  results["train_samples"] = setup.schedule.examples;
  setup.files.saveResult(setup.directory.path());
  state.saveForTransformers(setup.directory.path(), setup.schedule);
  return results;
}

} // namespace kiln
