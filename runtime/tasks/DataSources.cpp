// Holds out the start of the training file where no other file validates.
#include "runtime/tasks/DataSources.h"

#include "runtime/base/Error.h"

namespace kiln {

/// The file of a flag, else the task's file in --data_dir, else nothing.
static std::filesystem::path chooseFile(const std::filesystem::path &given, std::string_view name,
                                        const RunOptions &options) {
  return !given.empty() || name.empty() || options.dataDir.empty() ? given : options.dataDir / name;
}

/// A corpus is split even for a run that does not evaluate, as `run_mlm.py` does, so that a later
/// evaluation meets no text that was trained on.
static uint32_t heldOutPercentage(const Task &task, const RunOptions &options) {
  constexpr uint32_t defaultPercentage = 5;
  if (options.validationSplitPercentage >= 100U)
    throw badInput("--validation_split_percentage must be below 100");
  if (!options.validationFile.empty())
    return 0;
  bool splitsByDefault = (options.doEval || task.isJudgedByLoss()) &&
                         chooseFile("", task.validationFile(), options).empty();
  return options.validationSplitPercentage.value_or(splitsByDefault ? defaultPercentage : 0);
}

DataSource trainingSource(const Task &task, const RunOptions &options) {
  std::filesystem::path file = chooseFile(options.trainFile, task.trainFile(), options);
  if (file.empty())
    throw badInput("--do_train needs --train_file{}",
                   task.trainFile().empty() ? "" : " or --data_dir");
  if (options.maxTrainSamples == 0U)
    throw badInput("--max_train_samples must be at least 1");
  return {file, heldOutPercentage(task, options), 100, options.maxTrainSamples};
}

DataSource validationSource(const Task &task, const RunOptions &options) {
  if (options.validationSplitPercentage && !options.validationFile.empty())
    warn("--validation_split_percentage has no effect with --validation_file");
  if (options.maxEvalSamples == 0U)
    throw badInput("--max_eval_samples must be at least 1");
  uint32_t heldOut = heldOutPercentage(task, options);
  std::filesystem::path file =
      heldOut > 0 ? chooseFile(options.trainFile, task.trainFile(), options)
                  : chooseFile(options.validationFile, task.validationFile(), options);
  if (file.empty())
    throw badInput("--do_eval needs {}--validation_file, or --train_file with a "
                   "--validation_split_percentage above 0",
                   task.validationFile().empty() ? "" : "--data_dir or ");
  return {file, 0, heldOut > 0 ? heldOut : 100, options.maxEvalSamples};
}

} // namespace kiln
