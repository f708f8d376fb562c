// Holds out part of the training file if there is no validation file.
#include "runtime/tasks/DataSources.h"

#include "runtime/base/Error.h"
#include "runtime/io/data/Dataset.h"

namespace kiln {

/// Tries the split's own flag, then --dataset_name, and then the task's file in --data_dir.
static std::optional<DataSource> findSource(Split split, const Task &task,
                                            const RunOptions &options) {
  const std::filesystem::path &given = split == Split::Train        ? options.trainFile
                                       : split == Split::Validation ? options.validationFile
                                                                    : options.testFile;
  std::string_view usual = split == Split::Train        ? task.trainFile()
                           : split == Split::Validation ? task.validationFile()
                                                        : "";
  if (!given.empty())
    return DataSource{given, options.data};
  if (!options.dataset.name.empty())
    return Dataset(options.dataset, options.hub).open(split, options.data);
  if (!usual.empty() && !options.dataDir.empty())
    return DataSource{options.dataDir / usual, options.data};
  return std::nullopt;
}

/// A corpus is split even for a run that does not evaluate, as in `run_mlm.py`, so that a later
/// evaluation sees no training text.
static uint32_t heldOutPercentage(const Task &task, const RunOptions &options) {
  constexpr uint32_t defaultPercentage = 5;
  if (options.validationSplitPercentage >= 100U)
    throw badInput("--validation_split_percentage must be below 100");
  if (!options.validationFile.empty())
    return 0;
  bool hasValidation = options.dataset.name.empty()
                           ? findSource(Split::Validation, task, options).has_value()
                           : Dataset(options.dataset, options.hub).has(Split::Validation);
  bool splitsByDefault = (options.doEval || task.isEvaluatedByLoss()) && !hasValidation;
  return options.validationSplitPercentage.value_or(splitsByDefault ? defaultPercentage : 0);
}

static DataSource partOf(DataSource source, uint32_t from, uint32_t to,
                         std::optional<uint64_t> limit, const Task &task,
                         const RunOptions &options) {
  source.fromPercent = from;
  source.toPercent = to;
  source.isShuffled =
      !source.isWholeFile() && !task.holdsOutFirstRows() && !options.holdsOutFirstRows;
  source.limit = limit;
  return source;
}

DataSource trainingSource(const Task &task, const RunOptions &options) {
  std::optional<DataSource> source = findSource(Split::Train, task, options);
  if (!source)
    throw badInput("--do_train needs --train_file{} or --dataset_name",
                   task.trainFile().empty() ? "" : ", --data_dir");
  if (options.maxTrainSamples == 0U)
    throw badInput("--max_train_samples must be at least 1");
  return partOf(*source, heldOutPercentage(task, options), 100, options.maxTrainSamples, task,
                options);
}

DataSource validationSource(const Task &task, const RunOptions &options) {
  if (options.validationSplitPercentage && !options.validationFile.empty())
    warn("--validation_split_percentage has no effect with --validation_file");
  if (options.maxEvalSamples == 0U)
    throw badInput("--max_eval_samples must be at least 1");
  uint32_t heldOut = heldOutPercentage(task, options);
  std::optional<DataSource> source =
      findSource(heldOut > 0 ? Split::Train : Split::Validation, task, options);
  if (!source)
    throw badInput("--do_eval needs {}--validation_file, or --train_file with a "
                   "--validation_split_percentage above 0",
                   task.validationFile().empty() ? "" : "--data_dir or ");
  DataSource part =
      partOf(*source, 0, heldOut > 0 ? heldOut : 100, options.maxEvalSamples, task, options);
  if (heldOut > 0)
    inform(fmt::format("validating on {}", part.describe()));
  return part;
}

DataSource testSource(const Task &task, const RunOptions &options) {
  return partOf(*findSource(Split::Test, task, options), 0, 100, options.maxPredictSamples, task,
                options);
}

} // namespace kiln
