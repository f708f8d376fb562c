// Checks how the flags of `kiln run` combine, and runs data sets, lines or tensors.
#include "runtime/tasks/Run.h"

#include "runtime/base/Interrupts.h"
#include "runtime/base/Json.h"
#include "runtime/device/Cores.h"
#include "runtime/engine/PaddedBatch.h"
#include "runtime/engine/TensorRun.h"
#include "runtime/io/checkpoint/Safetensors.h"
#include "runtime/io/data/FileFormat.h"
#include "runtime/io/data/OutputWriters.h"
#include "runtime/io/data/RowTracker.h"
#include "runtime/io/hub/HubOptions.h"
#include "runtime/pef/Checksum.h"
#include "runtime/tasks/DataSetRun.h"
#include "runtime/tasks/RowWork.h"
#include "runtime/tasks/Scores.h"
#include "runtime/tasks/TaskModel.h"

#include <cmath>
#include <utility>

namespace kiln {

using Reply = std::function<void(PendingRow, const RowWork &)>;

static void answerRows(Task &task, InputKind kind, RowTracker &tracker, TaskModel &model,
                       bool wantsValues, const Reply &reply) {
  auto nextJob = [&](bool wait) -> std::optional<Job> {
    auto next = tracker.read(wait);
    if (!next)
      return std::nullopt;
    auto &[pendingRow, fields] = *next;
    bool isLight = isLightRow(fields, kind);
    auto row = std::make_shared<RowWork>(RowWork{std::move(fields),
                                                 tracker.source().placeOf(pendingRow.line),
                                                 pendingRow.error, wantsValues});
    auto finish = [&, row, isLight, pending = std::move(pendingRow)](Outputs outputs) mutable {
      if (!isLight)
        row->answer(outputs);
      model.artifact().requireUnchanged();
      pending.error = row->error;
      reply(std::move(pending), *row);
    };
    if (!isLight)
      return Job{row->prepare(task), std::move(finish)};
    return Job{.finish = std::move(finish),
               .prepare = [&task, row] { return row->prepare(task); },
               .digest = [row](Outputs outputs) { row->answer(outputs); }};
  };
  task.run(model, nextJob, {});
  task.endRows(tracker.source().name());
}

static JobIdentity identifyJob(const TaskModel &model, const RunOptions &options) {
  JobIdentity identity{
      {"another artifact", model.artifact().fingerprint()},
      {"other flags", pef::checksum(std::as_bytes(std::span(options.answerFlags)))}};
  std::vector<uint64_t> bound;
  if (options.hub.record)
    for (const auto &[name, path] : options.hub.record->files)
      bound.push_back(pef::checksumOfFile(path, availableCores()).value_or(0));
  identity["another checkpoint or tokenizer"] = pef::checksum(std::as_bytes(std::span(bound)));
  if (std::optional<uint64_t> input = pef::checksumOfFile(options.input, availableCores()))
    identity["another input"] = *input;
  return identity;
}

static void writeMatrix(Task &task, InputKind kind, RowTracker &tracker, TaskModel &model,
                        const OutputRequest &output) {
  size_t width = *task.embeddingSize();
  NpyWriter matrix(output, width);
  if (const std::optional<PartialFile> &file = matrix.partialFile())
    tracker.resume(*file, [&](uint64_t row) {
      return matrix.isKeptRowMissing(row) ? "the earlier run could not use it" : "";
    });
  tracker.showProgress();

  const std::vector<float> missing(width, NAN);
  answerRows(
      task, kind, tracker, model, /*wantsValues=*/true,
      [&](PendingRow pendingRow, const RowWork &work) {
        constexpr uint64_t maxWarnings = 10;
        const std::vector<float> &row = pendingRow.error.empty() ? work.values : missing;
        if (row.size() != width)
          pendingRow.error = fmt::format("the row asks for {} dimensions, and the matrix has {}; "
                                         "choose them with --dimensions",
                                         row.size(), width);
        if (pendingRow.error.empty())
          requireFinite(row);
        else if (tracker.badCount() < maxWarnings)
          warn(fmt::format("{}: {}", tracker.source().placeOf(pendingRow.line), pendingRow.error));
        matrix.write(pendingRow.error.empty() ? row : missing, pendingRow.hash);
        tracker.close(pendingRow);
      });
  matrix.commit();
  tracker.finish("a row of NaN");
}

/// Runs `kiln run --input`, which answers each row. An --output named *.npy gets a matrix, and any
/// other gets JSON lines.
static void runLines(Task &task, InputKind kind, TaskModel &model, const RunOptions &options) {
  bool isMatrix = extensionOf(options.output) == ".npy";
  if (isMatrix && !task.embeddingSize())
    throw badInput("a .npy --output holds one embedding for each line, which needs an artifact for "
                   "feature-extraction with pooling; name a .jsonl file instead");
  RowTracker tracker(options.input, kind, options.data);
  OutputRequest output{options.output, options.resume, [&] { return identifyJob(model, options); }};
  if (isMatrix)
    return writeMatrix(task, kind, tracker, model, output);
  ReplyWriter lines(tracker, output);
  answerRows(task, kind, tracker, model, /*wantsValues=*/false,
             [&](const PendingRow &pendingRow, const RowWork &work) {
               lines.reply(pendingRow, work.members);
             });
  lines.finish();
}

static void checkKindOfInput(const RunOptions &options) {
  bool dataSets = options.doEval || options.doPredict, lines = !options.input.empty();
  bool tensors = !options.inputTensors.empty();
  if (dataSets + lines + tensors != 1)
    throw badInput(
        "give {} one kind of input: --input for lines, --do_train, --do_eval or --do_predict for "
        "data sets, or --input_tensors",
        dataSets || lines || tensors ? "only" : "`kiln run`");

  auto needs = [](bool given, const char *flag, bool present, const char *other) {
    if (given && !present)
      throw badInput("{} needs {}", flag, other);
  };
  needs(tensors, "--input_tensors", !options.outputTensors.empty(), "--output_tensors");
  needs(!options.outputTensors.empty(), "--output_tensors", tensors, "--input_tensors");
  needs(!options.output.empty(), "--output", lines, "--input; data sets have --output_dir");
  needs(options.resume, "--resume", lines, "--input and --output");
  needs(options.topK.has_value(), "--top_k", lines || options.doPredict, "--input or --do_predict");
  needs(options.doEval, "--do_eval", options.hasTrainingData() || !options.validationFile.empty(),
        "--data_dir or --validation_file, or --dataset_name");
  needs(options.doPredict, "--do_predict",
        !options.testFile.empty() || !options.dataset.name.empty(),
        "--test_file or --dataset_name");
  needs(options.doPredict, "--do_predict", !options.outputDir.empty(), "--output_dir");
  if (options.maxEvalSamples == 0U || options.maxPredictSamples == 0U)
    throw badInput("--max_eval_samples and --max_predict_samples must be at least 1");
}

/// Scripts pass the same flags to every command, so an unused flag is only a warning.
static void warnOfUnusedFlags(const RunOptions &options) {
  auto warnIfUnused = [](bool given, const char *flag, bool used, const char *other) {
    if (given && !used)
      warn(fmt::format("{} has no effect without {}", flag, other));
  };
  bool dataSets = options.doEval || options.doPredict;
  warnIfUnused(!options.dataDir.empty(), "--data_dir", options.doEval, "--do_eval");
  warnIfUnused(!options.validationFile.empty(), "--validation_file", options.doEval, "--do_eval");
  warnIfUnused(options.maxEvalSamples.has_value(), "--max_eval_samples", options.doEval,
               "--do_eval");
  warnIfUnused(!options.testFile.empty(), "--test_file", options.doPredict, "--do_predict");
  warnIfUnused(options.maxPredictSamples.has_value(), "--max_predict_samples", options.doPredict,
               "--do_predict");
  warnIfUnused(!options.dataset.name.empty(), "--dataset_name", dataSets,
               "--do_eval or --do_predict");
  warnIfUnused(!options.outputDir.empty(), "--output_dir", dataSets, "--do_eval or --do_predict");
  warnIfUnused(options.skipBadExamples, "--skip_bad_examples", dataSets,
               "--do_eval or --do_predict");
}

static void runDataSets(Task &task, TaskModel &model, const RunOptions &options) {
  Json results = EvalDataSets(task, model, options).runAndWrite();
  LineWriter().write(results.dump(4));
}

ExitStatus runInference(const RunOptions &options, LabelledTensorRun withLabels) {
  handleSignals();
  checkKindOfInput(options);
  warnOfUnusedFlags(options);
  Artifact artifact(options.artifact);
  requireRunnable(artifact);
  requireMatchingFlags(artifact.program(), options);
  bool needsTask = options.inputTensors.empty() || !pef::isBareModule(*artifact.program().model);
  TaskKind kind = needsTask ? findTask(artifact.program().model->task) : TaskKind();

  std::optional<SafetensorsFile> tensors;
  if (!options.inputTensors.empty())
    tensors.emplace(options.inputTensors, "input tensors");
  TaskModel model(artifact, options, /*withTokenizer=*/!tensors);
  // Evaluating a training artifact gives the baseline that training starts from.
  bool isBaseline = pef::isTraining(model.program()) && options.doEval && !options.doPredict;
  if (!tensors && !isBaseline)
    model.requireTrainedWeights();

  if (tensors && pef::isTraining(model.program()) && holdsLabels(*tensors))
    withLabels(*tensors, model, options);
  else if (tensors)
    runTensors(*tensors, model, {options.inputTensors, options.outputTensors});
  else if (!options.input.empty())
    runLines(*kind.create(model, options), kind.input, model, options);
  else
    runDataSets(*kind.create(model, options), model, options);
  return ExitStatus::Success;
}

} // namespace kiln
