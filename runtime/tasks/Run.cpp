// Checks how the flags of `kiln run` combine, and runs data sets, lines or tensors.
#include "runtime/tasks/Run.h"

#include "runtime/base/Interrupts.h"
#include "runtime/base/Json.h"
#include "runtime/engine/PaddedBatch.h"
#include "runtime/engine/TensorRun.h"
#include "runtime/io/checkpoint/SafetensorsFile.h"
#include "runtime/io/data/LineWriter.h"
#include "runtime/tasks/DataSetRun.h"
#include "runtime/tasks/LineRun.h"
#include "runtime/tasks/TaskModel.h"

namespace kiln {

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
  requireMatchingFlags(artifact.program(), options);
  TaskKind kind = findTask(artifact.program().model->task);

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
