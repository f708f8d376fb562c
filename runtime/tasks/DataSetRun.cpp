// Runs a task over whole data sets, and writes the result files that the Trainer would.
#include "runtime/tasks/DataSetRun.h"

#include "runtime/base/Files.h"
#include "runtime/base/Json.h"
#include "runtime/data/BadExamples.h"
#include "runtime/data/LineExchange.h"
#include "runtime/tasks/Forward.h"
#include "runtime/tasks/Interrupts.h"

#include <unistd.h>

#include <cmath>
#include <cstring>

namespace kiln {
namespace {

std::string resultsText(const Json &results) { return results.dump(4) + "\n"; }

/// One data set on its way through the model: "eval", which has labels, or "predict".
class DataSetPass {
public:
  DataSetPass(std::string name, Task &task, std::filesystem::path file,
              std::optional<uint64_t> limit, bool skipBadExamples)
      : name(std::move(name)), file(std::move(file)), bad(skipBadExamples),
        examples(task.read(this->file, isEval(), limit, bad)) {}

  void run(Forward &forward) {
    auto start = std::chrono::steady_clock::now();
    Progress progress("examples", examples->size());
    size_t next = 0;
    forward.run([&](bool) {
      return next < examples->size() ? std::optional(jobOf(next++, progress)) : std::nullopt;
    });
    if (answered == 0)
      throw badInput("'{}' holds no usable example", file.string());
    if (isEval())
      for (const Metric &metric : examples->metrics())
        record(metric.name, metric.name.ends_with("total") ? Json(std::llround(metric.value))
                                                           : Json(metric.value));
    std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    record("samples", answered);
    record("runtime", elapsed.count());
    record("samples_per_second", answered / elapsed.count());
    if (bad.count() > 0) {
      record("skipped_examples", bad.count());
      warn(fmt::format("skipped {} bad example(s) of '{}'", bad.count(), file.string()));
    }
  }

  void write(const std::filesystem::path &folder) const {
    if (isEval())
      examples->writeDetails(folder);
    else
      writeFile(folder / "predictions.jsonl", lines);
    writeFile(folder / (name + "_results.json"), resultsText(results));
  }

  Json results = Json::object();

private:
  bool isEval() const { return name == "eval"; }

  void record(const std::string &key, Json value) { results[name + "_" + key] = std::move(value); }

  Job jobOf(size_t example, Progress &progress) {
    std::string id = examples->idOf(example);
    std::string where = fmt::format("{}: id {:.80}", file.string(), id);
    Request request;
    try {
      request = examples->prepare(example, where);
    } catch (const Error &error) {
      bad.report(where, error.what());
      return {{}, [&progress](Outputs) { progress.advance(); }};
    }
    return {std::move(request.sequences),
            [this, id, &progress, answer = std::move(request.answer)](Outputs outputs) {
              std::string fields = answer(outputs);
              if (!isEval())
                lines += replyLine(id, fields) + "\n";
              ++answered;
              progress.advance();
            }};
  }

  std::string name;
  std::filesystem::path file;
  BadExamples bad;
  std::unique_ptr<DataSet> examples;
  uint64_t answered = 0;
  std::string lines;
};

void prepareOutputFolder(const std::filesystem::path &folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error || ::access(folder.c_str(), W_OK | X_OK) != 0)
    throw badInput("cannot write to --output_dir '{}': {}", folder.string(),
                   error ? error.message() : std::strerror(errno));
}

/// What earlier runs left in all_results.json, less the kinds of result that are measured anew.
Json earlierResults(const std::filesystem::path &path, const RunOptions &options) {
  Json kept = Json::object();
  if (!std::filesystem::exists(path))
    return kept;
  Json earlier = parseJson(readFile(path, "results file", 16 << 20), path.string());
  for (const auto &entry : earlier.items())
    if (!(options.doEval && entry.key().starts_with("eval_")) &&
        !(options.doPredict && entry.key().starts_with("predict_")))
      kept[entry.key()] = entry.value();
  return kept;
}

} // namespace

void runDataSets(Task &task, Forward &forward, const RunOptions &options) {
  std::vector<DataSetPass> passes;
  if (options.doEval)
    passes.emplace_back("eval", task,
                        options.validationFile.empty() ? options.dataDir / task.validationFile()
                                                       : options.validationFile,
                        options.maxEvalSamples, options.skipBadExamples);
  if (options.doPredict)
    passes.emplace_back("predict", task, options.testFile, options.maxPredictSamples,
                        options.skipBadExamples);

  const std::filesystem::path &folder = options.outputDir;
  Json all, results = Json::object();
  if (!folder.empty()) {
    prepareOutputFolder(folder);
    all = earlierResults(folder / "all_results.json", options);
  }
  for (DataSetPass &pass : passes) {
    pass.run(forward);
    results.update(pass.results);
  }
  if (!folder.empty()) {
    InterruptDelay delay;
    for (const DataSetPass &pass : passes)
      pass.write(folder);
    all.update(results);
    writeFile(folder / "all_results.json", resultsText(all));
  }
  LineWriter("-", /*resume=*/false).write(results.dump(4));
}

} // namespace kiln
