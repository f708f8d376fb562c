// Reads the Trainer's flags, whose values the command line has already checked one by one.
#include "tools/kiln/TrainFlags.h"

#include "runtime/base/Error.h"
#include "tools/flags/CommandLine.h"

namespace kiln {

static void readStrategy(const CommandLine &line, std::string_view flag, Strategy &strategy) {
  if (auto name = line.get<std::string>(flag))
    strategy = name == "steps" ? Strategy::Steps : name == "epoch" ? Strategy::Epoch : Strategy::No;
}

static void readOptimizerFlags(const CommandLine &line, TrainOptions &options) {
  line.read("learning_rate", options.learningRate);
  if (auto name = line.get<std::string>("lr_scheduler_type"))
    options.lrSchedulerType = name == "linear"     ? Decay::Linear
                              : name == "cosine"   ? Decay::Cosine
                              : name == "constant" ? Decay::Constant
                                                   : Decay::ConstantWithWarmup;
  line.read("warmup_steps", options.warmupSteps);
  line.read("warmup_ratio", options.warmupRatio);
  line.read("adam_beta1", options.adam.beta1);
  line.read("adam_beta2", options.adam.beta2);
  line.read("adam_epsilon", options.adam.epsilon);
  line.read("weight_decay", options.adam.weightDecay);
  line.read("max_grad_norm", options.adam.maxGradNorm);
}

static void readLogEvalAndSaveFlags(const CommandLine &line, TrainOptions &options) {
  readStrategy(line, "logging_strategy", options.loggingStrategy);
  line.read("logging_steps", options.loggingSteps);
  line.read("logging_first_step", options.loggingFirstStep);
  std::vector<std::string> trackers;
  line.read("report_to", trackers);
  for (const std::string &tracker : trackers)
    if (tracker == "tensorboard" || tracker == "all")
      options.reportToTensorboard = true;
    else if (tracker != "none")
      warn(fmt::format("Kiln cannot report to '{:.80}'; --report_to takes tensorboard", tracker));

  line.read("eval_steps", options.evalSteps);
  if (options.evalSteps)
    options.evalStrategy = Strategy::Steps;
  readStrategy(line, "eval_strategy", options.evalStrategy);
  readStrategy(line, "save_strategy", options.saveStrategy);
  line.read("save_steps", options.saveSteps);
  line.read("save_total_limit", options.saveTotalLimit);
  line.read("load_best_model_at_end", options.loadBestModelAtEnd);
  line.read("metric_for_best_model", options.metricForBestModel);
  line.read("greater_is_better", options.greaterIsBetter);
}

TrainOptions trainOptionsFrom(const CommandLine &line) {
  TrainOptions options;
  line.read("b", options.perDeviceTrainBatchSize);
  line.read("per_device_train_batch_size", options.perDeviceTrainBatchSize);
  line.read("gradient_accumulation_steps", options.gradientAccumulationSteps);
  line.read("num_train_epochs", options.numTrainEpochs);
  line.read("max_steps", options.maxSteps);
  readOptimizerFlags(line, options);
  readLogEvalAndSaveFlags(line, options);

  std::string resume = line.get<std::string>("resume_from_checkpoint").value_or("False");
  options.resumeFromLatest = resume == "True" || resume == "true";
  if (!options.resumeFromLatest && resume != "False" && resume != "false")
    options.resumeFromCheckpoint = resume;
  line.read("overwrite_output_dir", options.overwriteOutputDir);
  return options;
}

} // namespace kiln
