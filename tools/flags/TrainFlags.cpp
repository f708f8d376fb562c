// Reads the Trainer's flags.
#include "tools/flags/TrainFlags.h"

#include "tools/flags/CommandLine.h"

namespace kiln {

TrainOptions trainOptionsFrom(const CommandLine &line) {
  TrainOptions options;
  line.read("train_file", options.trainFile);
  line.read("validation_split_percentage", options.validationSplitPercentage);
  line.read("max_train_samples", options.maxTrainSamples);
  line.read("mlm_probability", options.mlmProbability);
  line.read("b", options.perDeviceTrainBatchSize);
  line.read("b", options.perDeviceEvalBatchSize);
  line.read("per_device_train_batch_size", options.perDeviceTrainBatchSize);
  line.read("per_device_eval_batch_size", options.perDeviceEvalBatchSize);
  line.read("gradient_accumulation_steps", options.gradientAccumulationSteps);

  line.read("learning_rate", options.learningRate);
  line.read("adam_beta1", options.adamBeta1);
  line.read("adam_beta2", options.adamBeta2);
  line.read("adam_epsilon", options.adamEpsilon);
  line.read("weight_decay", options.weightDecay);
  line.read("max_grad_norm", options.maxGradNorm);
  line.read("lr_scheduler_type", options.lrSchedulerType);
  line.read("warmup_steps", options.warmupSteps);
  line.read("warmup_ratio", options.warmupRatio);
  line.read("num_train_epochs", options.numTrainEpochs);
  line.read("max_steps", options.maxSteps);

  line.read("logging_steps", options.loggingSteps);
  line.read("report_to", options.reportTo);
  line.read("eval_steps", options.evalSteps);
  if (options.evalSteps)
    options.evalStrategy = "steps";
  line.read("eval_strategy", options.evalStrategy);
  line.read("save_strategy", options.saveStrategy);
  line.read("save_steps", options.saveSteps);
  line.read("save_total_limit", options.saveTotalLimit);
  line.read("load_best_model_at_end", options.loadBestModelAtEnd);
  line.read("metric_for_best_model", options.metricForBestModel);
  line.read("resume_from_checkpoint", options.resumeFromCheckpoint);
  line.read("overwrite_output_dir", options.overwriteOutputDir);
  return options;
}

} // namespace kiln
