// Sets up the training loop, running the cheap checks first, and writes the results.
#include "runtime/train/TrainRun.h"

#include "runtime/base/Interrupts.h"
#include "runtime/base/OutputFile.h"
#include "runtime/engine/PaddedBatch.h"
#include "runtime/io/checkpoint/LabelNames.h"
#include "runtime/io/checkpoint/Safetensors.h"
#include "runtime/io/data/OutputWriters.h"
#include "runtime/pef/CompileCommand.h"
#include "runtime/tasks/DataSetRun.h"
#include "runtime/tasks/TaskModel.h"
#include "runtime/train/ClassWeights.h"
#include "runtime/train/Gradients.h"
#include "runtime/train/ModelFiles.h"
#include "runtime/train/OutputDirectory.h"
#include "runtime/train/Sampler.h"
#include "runtime/train/Startup.h"
#include "runtime/train/TrainOptions.h"
#include "runtime/train/Trainer.h"

namespace kiln {
namespace {

/// Makes a resumed run prepare its examples as its earlier steps did, and returns `run`.
RunOptions &keepExamples(const std::optional<ResumePoint> &point, RunOptions &run) {
  run.holdsOutFirstRows = run.forcesTokenTypes = point && !point->state.hasCurrentExamples;
  return run;
}

class TrainingSession {
public:
  TrainingSession(const Artifact &artifact, RunOptions &run, TrainOptions &options)
      : artifact(artifact), run(run), options(options), output(run.outputDir),
        resumePoint(claimOutputDirectory(output, options)),
        model(artifact, keepExamples(resumePoint, run),
              /*withTokenizer=*/run.inputTensors.empty()) {}

  Json trainOnDataSet() {
    std::unique_ptr<Task> task = findTask(model.program().model->task).create(model, run);
    EvalDataSets heldOut(*task, model, run);
    resolveBestMetric(options, heldOut.metricNames());
    std::unique_ptr<TrainingSet> examples = readTrainingSet(*task, run);
    if (!resumePoint)
      requireChosenLoss(*examples);
    uint64_t batchSize = options.perDeviceTrainBatchSize.value_or(model.program().train_batch_size);
    batchRanks = chooseBatchRanks(resumePoint, batchSize * options.gradientAccumulationSteps,
                                  model.mesh().replicas());
    Schedule schedule(options, examples->size(), batchSize * batchRanks);
    Sampler sampler(schedule, *examples,
                    options.isSequential ? std::nullopt : std::optional(run.seed));
    if (sampler.batchAfter(0); sampler.countLeftOut() > 0)
      warn(fmt::format("a batch holds no text twice, so each epoch leaves out about {} of the {} "
                       "examples; a smaller batch leaves out fewer",
                       sampler.countLeftOut(), examples->size()));
    auto batchAfter = [&](uint64_t steps) {
      std::vector<Example> all;
      for (std::span<const size_t> left = sampler.batchAfter(steps); !left.empty();) {
        std::span<const size_t> indices = left.first(std::min(schedule.batchSize, left.size()));
        left = left.subspan(indices.size());
        std::ranges::move(examples->batch(indices, steps / schedule.stepsPerEpoch, run.seed),
                          std::back_inserter(all));
      }
      return all;
    };
    Json results = train(*examples, schedule, batchAfter, [&] { return heldOut.evaluate(); });
    results.update(heldOut.runAndWrite(/*reuseEvaluation=*/evaluatedFinalModel, results["epoch"]));
    output.removeStale();
    return results;
  }

  Json trainOnTensors() {
    SafetensorsFile inputs(run.inputTensors, "input tensors");
    ExampleList batch(readLabelledTensors(inputs, run.inputTensors.string(), model));
    Schedule schedule(options, batch.size(), batch.size());
    Json results = train(batch, schedule, [&](uint64_t) { return batch.examples; }, nullptr);
    if (!run.outputTensors.empty())
      writeGradients(inputs, model, run);
    return results;
  }

private:
  Json train(const TrainingSet &examples, const Schedule &schedule,
             decltype(TrainingSetup::batchAfter) batchAfter, std::function<Json()> evaluate) {
    ModelFiles files(artifact, model);
    if (options.mergeAdapter)
      files.mergeInto(HubOptions::fromEnvironment(run.hub));
    const pef::ModelT &compiled = *model.program().model;
    Objective objective{
        resolveClassWeights(options.classWeights, compiled, model.classes().names, examples),
        examples.batchLoss, schedule.batchSize};
    TrainerState state{
        .recipe = describeRecipe(options, schedule, examples, run.seed, compiled, objective),
        .arithmetic = describeArithmetic(),
        .startingWeights = files.hashWeights()};
    if (resumePoint)
      state = resumeFrom(std::move(*resumePoint), state, files, options);
    state.batchRanks = batchRanks;

    // A new checkpoint is complete before an old one is removed, and the best one may be kept
    // besides the newest.
    uint64_t limit = options.saveTotalLimit, checkpoints = schedule.savesAfter(state.step);
    if (limit > 0)
      checkpoints = std::min(checkpoints, limit + (limit == 1 && options.loadBestModelAtEnd) + 1);
    requireDiskSpace({files.resultBytes(), files.modelBytes() + files.momentBytes(), checkpoints},
                     output.freeBytes(), output.path());
    inform(fmt::format("training on {} examples, {} at a step, for {} steps ({:.3g} epochs)",
                       schedule.examples, std::min(schedule.globalBatchSize, schedule.examples),
                       schedule.totalSteps, schedule.epochsAfter(schedule.totalSteps)));

    model.mesh().commitMemory();
    InterruptDelay delay;
    Trainer trainer({model, files, output, options, schedule, run.seed, std::move(objective),
                     std::move(batchAfter), std::move(evaluate)},
                    std::move(state));
    Json results = trainer.train();
    evaluatedFinalModel = trainer.evaluatedFinalModel();
    if (examples.skipped > 0)
      results["train_skipped_examples"] = examples.skipped;
    for (const char *name : {"train_results.json", "all_results.json"})
      writeFile(output.path() / name, results.dump(4) + "\n");
    output.removeStale([&](const std::string &name) {
      return name.starts_with("eval_") ? run.doEval : name.starts_with("predict") && run.doPredict;
    });
    return results;
  }

  /// Without training data at compile time, a single logit gets the squared error loss. If all
  /// labels are 0 or 1, the model is a reranker, which needs binary cross-entropy instead.
  void requireChosenLoss(const TrainingSet &examples) const {
    const pef::ProgramT &program = model.program();
    if (program.model->problem_type != regressionProblem || program.model->labels.size() != 1 ||
        program.model->batch_loss != pef::BatchLoss::None || program.sources->has_training_data ||
        !program.sources->config_overrides.empty())
      return;
    for (size_t index = 0; index < examples.size(); ++index)
      if (float target = examples.example(index, 0, 0).targets.front(); target != 0 && target != 1)
        return;
    throw badInput(
        "the labels are all 0 or 1, which call for binary cross-entropy, but '{}' has squared "
        "error. Compile it with the training data:\n  {}",
        run.artifact.string(), compileCommandWithData(program, run, /*keepsLabelCount=*/true));
  }

  std::string describeArithmetic() const {
    const BatchLimits &limits = model.feed().limits();
    uint32_t replicas = model.program().data_ranks;
    return fmt::format("code {:016x}, {} rows, {} sequences{}",
                       pef::findSegment(model.program(), pef::SegmentKind::Code)->checksum,
                       limits.rows, limits.sequences,
                       replicas > 1 ? fmt::format(", {} replicas", replicas) : "");
  }

  const Artifact &artifact;
  const RunOptions &run;
  TrainOptions &options;
  OutputDirectory output;
  std::optional<ResumePoint> resumePoint;
  TaskModel model;
  uint64_t batchRanks = 1;
  bool evaluatedFinalModel = false;
};

} // namespace

ExitStatus runTraining(RunOptions run, TrainOptions options) {
  handleSignals();
  Artifact artifact(run.artifact);
  requireTrainable(artifact);
  if (!pef::isTraining(artifact.program()))
    throw badInput("--do_train needs a training artifact, and '{}' is for inference; compile one "
                   "with\n  {}",
                   run.artifact.string(),
                   compileCommand(artifact.program(), {{"inference", std::nullopt}}));
  requireMatchingFlags(artifact.program(), run);
  if (options.mergeAdapter && !artifact.program().model->lora)
    throw badInput("--merge_adapter needs an adapter to train; add --use_peft, or drop the flag");
  resolveTrainOptions(run, options);
  TrainingSession session(artifact, run, options);
  Json results = run.inputTensors.empty() ? session.trainOnDataSet() : session.trainOnTensors();
  LineWriter().write(results.dump(4));
  return ExitStatus::Success;
}

} // namespace kiln
