// Runs a task over whole data sets, and writes the result files that the Trainer would.
#include "runtime/tasks/DataSetRun.h"

#include "runtime/base/Files.h"
#include "runtime/base/Interrupts.h"
#include "runtime/base/Json.h"
#include "runtime/base/OutputFile.h"
#include "runtime/io/data/DataSource.h"
#include "runtime/io/data/RowTracker.h"
#include "runtime/tasks/DataSources.h"
#include "runtime/tasks/LossEvaluation.h"
#include "runtime/tasks/TaskModel.h"

#include <unistd.h>

#include <cmath>
#include <cstring>

namespace kiln {
namespace {

constexpr std::string_view mismatchedSuffix = "_mismatched";

std::string resultsText(const Json &results) { return results.dump(4) + "\n"; }

void prepareOutputDirectory(const std::filesystem::path &directory) {
  std::error_code error;
  std::filesystem::create_directories(directory, error);
  if (error || ::access(directory.c_str(), W_OK | X_OK) != 0)
    throw badInput("cannot write to --output_dir '{}': {}", directory.string(),
                   error ? error.message() : std::strerror(errno));
}

/// The contents of an existing all_results.json, without the results that this run recomputes.
Json earlierResults(const std::filesystem::path &path, const RunOptions &options) {
  Json kept = Json::object();
  if (!std::filesystem::exists(path))
    return kept;
  Json earlier = parseJson(readFile(path, "results file", 16 << 20), path.string());
  for (const auto &entry : earlier.items())
    if (!(options.doEval && (entry.key().starts_with("eval_") || entry.key() == "perplexity")) &&
        !(options.doPredict && entry.key().starts_with("predict_")))
      kept[entry.key()] = entry.value();
  return kept;
}

} // namespace

/// One pass of the model over a data set: "eval", which has labels, or "predict". MNLI has a second
/// of each kind, for its mismatched splits.
class EvalDataSets::Pass {
public:
  Pass(std::string name, Task &task, DataSource from, const TaskModel &model,
       const RunOptions &options)
      : name(std::move(name)), isMismatched(options.dataset.splitSuffix == mismatchedSuffix),
        glueTask(options.glueTask), source(std::move(from)), badWhenRead(options.skipBadExamples) {
    if (isEval() && task.isEvaluatedByLoss())
      byLoss.emplace(model.program(), task.readExamples(source, badWhenRead), options.seed,
                     source.describe());
    else
      examples = task.read(source, isEval(), badWhenRead);
  }

  const Json &run(TaskModel &model) {
    auto start = std::chrono::steady_clock::now();
    BadExamples bad = badWhenRead;
    results = Json::object();
    uint64_t count = byLoss ? measureLoss(model.mesh()) : answer(model.forward(), bad);
    std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    record("samples", count);
    record("runtime", elapsed.count());
    record("samples_per_second", static_cast<double>(count) / elapsed.count());
    const pef::ProgramT &program = model.program();
    double batch = std::max(program.eval_batch_size, 1U) * static_cast<double>(program.data_ranks);
    record("steps_per_second", std::ceil(static_cast<double>(count) / batch) / elapsed.count());
    if (bad.count() > 0) {
      record("skipped_examples", bad.count());
      warn(fmt::format("skipped {} bad example(s) of '{}'", bad.count(), source.file.string()));
    }
    return results;
  }

  const Json &lastResults() const { return results; }

  std::vector<std::string> metricNames() const {
    if (byLoss)
      return {"eval_loss", "eval_accuracy", "perplexity"};
    std::vector<std::string> names = examples->metricNames();
    for (std::string &metric : names)
      metric.insert(0, "eval_");
    return names;
  }

  void write(const std::filesystem::path &directory) const {
    // run_glue.py names its file after the task, even if that is Python's None.
    if (!isEval())
      examples->writePredictions(directory, glueTask.empty() ? "None"
                                            : isMismatched   ? "mnli-mm"
                                                             : glueTask);
    if (isMismatched)
      return;
    if (!isEval())
      writeFile(directory / "predictions.jsonl", lines);
    else if (examples)
      examples->writeDetails(directory);
  }

  const std::string name;

private:
  bool isEval() const { return name == "eval"; }

  void record(const std::string &key, Json value) {
    results[name + "_" + key + (isMismatched ? "_mm" : "")] = std::move(value);
  }

  void record(const std::vector<Metric> &metrics) {
    for (const auto &[key, value] : metrics)
      record(key, key.ends_with("total") ? Json(std::llround(value)) : Json(value));
  }

  uint64_t measureLoss(DeviceMesh &mesh) {
    record(byLoss->run(mesh));
    results["perplexity"] = std::exp(results["eval_loss"].get<double>());
    return byLoss->size();
  }

  uint64_t answer(Forward &forward, BadExamples &bad) {
    Progress progress("examples", examples->size());
    size_t next = 0;
    answered = 0;
    lines.clear();
    forward.run([&](bool) {
      InterruptDelay::throwIfInterrupted();
      return next < examples->size() ? std::optional(jobOf(next++, bad, progress)) : std::nullopt;
    });
    if (answered == 0)
      throw badInput("{} holds no usable example", source.describe());
    if (isEval())
      record(examples->metrics());
    return answered;
  }

  Job jobOf(size_t example, BadExamples &bad, Progress &progress) {
    std::string id = examples->idOf(example);
    std::string where = fmt::format("{}: id {:.80}", source.file.string(), id);
    Request request;
    if (!bad.passes(where, [&] { request = examples->prepare(example, where); }))
      return {{}, [&progress](Outputs) { progress.advance(); }};
    return {std::move(request.sequences),
            [this, id, &progress, reply = std::move(request.answer)](Outputs outputs) {
              std::string fields = reply(outputs);
              if (!isEval())
                lines += replyLine(id, fields) + "\n";
              ++answered;
              progress.advance();
            }};
  }

  bool isMismatched;
  std::string glueTask;
  DataSource source;
  BadExamples badWhenRead;
  /// Exactly one of these is set.
  std::unique_ptr<DataSet> examples;
  std::optional<LossEvaluation> byLoss;
  uint64_t answered = 0;
  std::string lines;
  Json results;
};

EvalDataSets::EvalDataSets(Task &task, TaskModel &model, const RunOptions &options)
    : model(model), options(options) {
  RunOptions mismatched = options;
  mismatched.dataset.splitSuffix = mismatchedSuffix;
  auto add = [&](const char *name, auto findSource, const std::filesystem::path &ownFile) {
    passes.emplace_back(name, task, findSource(task, options), model, options);
    if (!options.dataset.splitSuffix.empty() && ownFile.empty() &&
        !options.validationSplitPercentage)
      passes.emplace_back(name, task, findSource(task, mismatched), model, mismatched);
  };
  if (options.doEval)
    add("eval", validationSource, options.validationFile);
  if (options.doPredict)
    add("predict", testSource, options.testFile);
}

EvalDataSets::~EvalDataSets() = default;

Json EvalDataSets::evaluate() { return passes.front().run(model); }

std::vector<std::string> EvalDataSets::metricNames() const {
  return options.doEval ? passes.front().metricNames() : std::vector<std::string>();
}

Json EvalDataSets::runAndWrite(bool reuseEvaluation, std::optional<double> epoch) {
  const std::filesystem::path &directory = options.outputDir;
  Json all, results = Json::object();
  if (!directory.empty()) {
    prepareOutputDirectory(directory);
    all = earlierResults(directory / "all_results.json", options);
  }
  std::map<std::string, Json> byName;
  for (Pass &pass : passes) {
    bool isKnown = reuseEvaluation && &pass == &passes.front();
    Json &own = byName.try_emplace(pass.name, Json::object()).first->second;
    own.update(isKnown ? pass.lastResults() : pass.run(model));
    if (epoch && pass.name == "eval")
      own["epoch"] = *epoch;
    results.update(own);
  }
  // Training has its own copy of the weights, so it does not matter there if the file has changed.
  if (!pef::isTraining(model.program()))
    model.artifact().requireUnchanged();
  if (!directory.empty()) {
    InterruptDelay delay;
    for (const Pass &pass : passes)
      pass.write(directory);
    for (const auto &[name, own] : byName)
      writeFile(directory / (name + "_results.json"), resultsText(own));
    all.update(results);
    writeFile(directory / "all_results.json", resultsText(all));
  }
  return results;
}

std::unique_ptr<TrainingSet> readTrainingSet(Task &task, const RunOptions &options) {
  DataSource source = trainingSource(task, options);
  task.checkTrainingData(source);
  BadExamples bad(options.skipBadExamples);
  std::unique_ptr<TrainingSet> set = task.readExamples(source, bad);
  set->skipped = bad.count();
  if (set->skipped > 0)
    warn(fmt::format("skipped {} bad example(s) of '{}'", set->skipped, source.file.string()));
  if (!source.isWholeFile())
    inform(fmt::format("training on {}; --validation_split_percentage holds out the rest",
                       source.describe()));
  return set;
}

} // namespace kiln
