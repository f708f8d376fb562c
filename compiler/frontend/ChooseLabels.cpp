// A checkpoint's labels stay if they serve the training file, so that its head keeps its meaning.
#include "compiler/frontend/ChooseLabels.h"

#include "runtime/base/Error.h"
#include "runtime/checkpoint/LabelNames.h"
#include "runtime/data/Cells.h"

namespace kiln {

static std::vector<std::string> getGivenNames(Config &config, const CompileOptions &options) {
  std::vector<std::string> names = config.getLabels();
  size_t count = options.numLabels.value_or(names.size());
  return count == names.size() ? names : placeholderLabels(count);
}

static LabelSet readTrainFile(const CompileOptions &options, LabelReader read) {
  return read(*options.trainFile, {options.textColumnNames, options.labelColumnName},
              options.skipBadExamples);
}

/// The classes of a model that has the `given` ones, for a training file with those in `found`.
static std::vector<std::string> mergeNames(std::vector<std::string> given,
                                           std::vector<std::string> found,
                                           const CompileOptions &options) {
  bool isCountFixed = options.numLabels || found.size() == given.size();
  bool keepsNames = !arePlaceholders(given) && (isCountFixed || !options.ignoreMismatchedSizes);
  bool needsSpareClasses = options.numLabels && found.size() != given.size();
  if ((keepsNames || needsSpareClasses) && coversLabels(given, found))
    return given;
  if (needsSpareClasses)
    throw badInput("--num_labels is {}, but '{}' has the {} labels {}; drop the flag", given.size(),
                   options.trainFile->string(), found.size(), listLabels(found));
  if (!arePlaceholders(given) && found.size() == given.size())
    warn(fmt::format("the checkpoint's labels, {}, give way to those of '{}'", listLabels(given),
                     options.trainFile->string()));
  return found;
}

static void takeFromFile(ChosenLabels &labels, const CompileOptions &options, LabelSet found) {
  bool isRegression = labels.problem == regressionProblem;
  // Each list holds the targets themselves.
  if (isRegression && found.problem == LabelSet::MultiLabel)
    return;
  bool wantsScore =
      options.numLabels ? options.numLabels == 1 : isRegression || labels.names.size() == 1;
  bool areNumbers =
      llvm::all_of(found.names, [](auto &name) { return parseNumber(name).has_value(); });
  if (found.problem == LabelSet::Regression ||
      (wantsScore && areNumbers && found.problem == LabelSet::SingleLabel)) {
    if (options.numLabels.value_or(1) != 1)
      throw badInput("--num_labels is {}, but the labels of '{}' are scores; drop the flag",
                     *options.numLabels, options.trainFile->string());
    if (labels.names.size() != 1)
      labels.names = placeholderLabels(1);
    if (labels.problem != multiLabelProblem)
      labels.problem = regressionProblem;
    return;
  }
  labels.names = mergeNames(std::move(labels.names), std::move(found.names), options);
  bool areSeveral = found.problem == LabelSet::MultiLabel || labels.problem == multiLabelProblem;
  labels.problem = areSeveral ? multiLabelProblem : singleLabelProblem;
}

ChosenLabels chooseLabels(Config &config, const CompileOptions &options, LabelReader read) {
  ChosenLabels labels{getGivenNames(config, options), config.getProblemType()};
  if (options.trainFile) {
    takeFromFile(labels, options, readTrainFile(options, read));
    inform(fmt::format("{} with the labels {}", labels.problem, listLabels(labels.names)));
  }
  // One class is no choice, so the Trainer too takes a lone output for a score.
  if (labels.names.size() == 1 && labels.problem == singleLabelProblem)
    labels.problem.clear();
  if (labels.problem.empty() && options.phase == Phase::Train)
    labels.problem = labels.names.size() == 1 ? regressionProblem : singleLabelProblem;
  config.setLabels(labels.names, labels.problem);
  return labels;
}

ChosenLabels chooseTags(Config &config, const CompileOptions &options) {
  std::vector<std::string> names = getGivenNames(config, options);
  if (options.trainFile) {
    names = mergeNames(std::move(names), readTrainFile(options, readLabelsOfWords).names, options);
    inform(fmt::format("the labels are {}", listLabels(names)));
  }
  config.setLabels(names, "");
  return {names};
}

} // namespace kiln
