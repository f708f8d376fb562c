// Validates and resolves the training flags. The rules follow the Trainer wherever it has any.
#include "runtime/train/TrainOptions.h"

#include "runtime/base/Error.h"
#include "runtime/base/Json.h"

#include <fmt/ranges.h>

namespace kiln {

static void resolveTensorOptions(const RunOptions &run, TrainOptions &options) {
  if (run.doEval || run.doPredict || run.hasTrainingData())
    throw badInput("give only one kind of input: --input_tensors, or data sets");
  if (options.maxSteps < 0)
    throw badInput("--do_train with --input_tensors needs --max_steps");
  if (options.perDeviceTrainBatchSize || options.gradientAccumulationSteps > 1)
    warn("--input_tensors is one batch, so the batch size and --gradient_accumulation_steps have "
         "no effect");
}

void resolveTrainOptions(RunOptions &run, TrainOptions &options) {
  auto needs = [](bool given, const char *flag, bool present, const char *other) {
    if (given && !present)
      throw badInput("{} needs {}", flag, other);
  };
  bool tensors = !run.inputTensors.empty(), evaluates = options.evalStrategy != Strategy::No;
  if (!run.input.empty() || !run.output.empty() || run.resume)
    throw badInput("--input, --output and --resume are for answering lines. --do_train takes "
                   "--train_file, --output_dir and --resume_from_checkpoint");
  needs(true, "--do_train", run.hasTrainingData() || tensors,
        "--train_file, --dataset_name, --data_dir or --input_tensors");
  needs(!run.outputTensors.empty(), "--output_tensors", tensors, "--input_tensors");
  needs(run.doPredict, "--do_predict", !run.testFile.empty() || !run.dataset.name.empty(),
        "--test_file or --dataset_name");
  needs(run.topK.has_value(), "--top_k", run.doPredict, "--do_predict");
  needs(evaluates, "--eval_strategy or --eval_steps", !tensors, "a data set, not --input_tensors");
  needs(options.loadBestModelAtEnd, "--load_best_model_at_end",
        evaluates && options.evalStrategy == options.saveStrategy,
        "--eval_strategy and --save_strategy to be both `steps` or both `epoch`");
  needs(options.earlyStoppingPatience > 0, "--early_stopping_patience", evaluates,
        "--eval_strategy or --eval_steps");
  if (options.adam.beta1 >= 1 || options.adam.beta2 >= 1)
    throw badInput("--adam_beta1 and --adam_beta2 must be below 1");
  if (tensors)
    resolveTensorOptions(run, options);

  run.doEval |= evaluates;
  if (run.outputDir.empty()) {
    run.outputDir = "trainer_output";
    inform("no --output_dir is given, so the model goes to 'trainer_output'");
  }

  auto warnIfUnused = [](bool given, const char *flag, bool used, const char *other) {
    if (given && !used)
      warn(fmt::format("{} has no effect without {}", flag, other));
  };
  bool namesMetric = !options.metricForBestModel.empty();
  warnIfUnused(!run.validationFile.empty(), "--validation_file", run.doEval, "--do_eval");
  warnIfUnused(run.maxEvalSamples.has_value(), "--max_eval_samples", run.doEval, "--do_eval");
  warnIfUnused(!run.testFile.empty(), "--test_file", run.doPredict, "--do_predict");
  warnIfUnused(run.maxPredictSamples.has_value(), "--max_predict_samples", run.doPredict,
               "--do_predict");
  warnIfUnused(namesMetric, "--metric_for_best_model", evaluates, "--eval_strategy");
  warnIfUnused(options.greaterIsBetter.has_value(), "--greater_is_better",
               namesMetric || options.loadBestModelAtEnd || options.earlyStoppingPatience > 0,
               "--metric_for_best_model");
  if (!evaluates)
    options.metricForBestModel.clear();
}

void resolveBestMetric(TrainOptions &options, std::span<const std::string> metrics) {
  std::string &name = options.metricForBestModel;
  if (name.empty() && !options.loadBestModelAtEnd && options.earlyStoppingPatience == 0)
    return;
  for (const char *usual : {"eval_loss", "eval_f1", "eval_ndcg@10", "eval_spearmanr", "eval_mse"})
    if (name.empty() && std::ranges::count(metrics, usual) > 0)
      name = usual;
  auto found = std::ranges::find_if(metrics, [&](const std::string &metric) {
    return metric == name || metric == "eval_" + name;
  });
  if (found == metrics.end())
    throw badInput("--metric_for_best_model is '{:.80}', but this task's evaluation gives only {}",
                   name, fmt::join(metrics, ", "));
  name = *found;
  if (!options.greaterIsBetter)
    options.greaterIsBetter =
        !name.ends_with("loss") && !name.ends_with("mse") && !name.ends_with("perplexity");
}

} // namespace kiln
