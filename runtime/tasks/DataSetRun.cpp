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

/// One pass of the model over a data set: "eval", which has labels, or "predict".
class EvalDataSets::Pass {
public:
  Pass(std::string name, Task &task, DataSource from, const TaskModel &model,
       const RunOptions &options)
      : name(std::move(name)), source(std::move(from)), badWhenRead(options.skipBadExamples) {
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
    if (!isEval())
      writeFile(directory / "predictions.jsonl", lines);
    else if (examples)
      examples->writeDetails(directory);
    writeFile(directory / (name + "_results.json"), resultsText(results));
  }

private:
  bool isEval() const { return name == "eval"; }

  void record(const std::string &key, Json value) { results[name + "_" + key] = std::move(value); }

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

  std::string name;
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
  if (options.doEval)
    passes.emplace_back("eval", task, validationSource(task, options), model, options);
  if (options.doPredict)
    passes.emplace_back("predict", task, testSource(task, options), model, options);
}

EvalDataSets::~EvalDataSets() = default;

Json EvalDataSets::evaluate() { return passes.front().run(model); }

std::vector<std::string> EvalDataSets::metricNames() const {
  return options.doEval ? passes.front().metricNames() : std::vector<std::string>();
}

Json EvalDataSets::runAndWrite(bool reuseEvaluation) {
  const std::filesystem::path &directory = options.outputDir;
  Json all, results = Json::object();
  if (!directory.empty()) {
    prepareOutputDirectory(directory);
    all = earlierResults(directory / "all_results.json", options);
  }
  for (Pass &pass : passes)
    results.update(reuseEvaluation && &pass == &passes.front() ? pass.lastResults()
                                                               : pass.run(model));
  // Training has its own copy of the weights, so it does not matter there if the file has changed.
  if (!pef::isTraining(model.program()))
    model.artifact().requireUnchanged();
  if (!directory.empty()) {
    InterruptDelay delay;
    for (const Pass &pass : passes)
      pass.write(directory);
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
