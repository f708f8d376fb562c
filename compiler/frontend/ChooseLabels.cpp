// A checkpoint's labels stay if they serve the training file, so that its head keeps its meaning.
#include "compiler/frontend/ChooseLabels.h"

#include "runtime/base/Error.h"
#include "runtime/io/checkpoint/LabelNames.h"
#include "runtime/io/data/Cells.h"
#include "runtime/io/data/Columns.h"
#include "runtime/io/data/Dataset.h"
#include "runtime/io/model/ModelConfig.h"
#include "runtime/io/model/SentenceModules.h"

namespace kiln {

static std::vector<std::string> getGivenNames(Config &config, const CompileOptions &options) {
  std::vector<std::string> names = config.getLabels();
  size_t count = options.numLabels.value_or(names.size());
  return count == names.size() ? names : placeholderLabels(count);
}

std::optional<DataSource> findTrainingData(const CompileOptions &options) {
  return findTrainingData(options.trainFile, options.dataset, options.data, options.hub);
}

/// The classes of a model that has the `given` ones, for a training file with those in `found`.
static std::vector<std::string> mergeNames(std::vector<std::string> given,
                                           std::vector<std::string> found, const DataSource &source,
                                           const CompileOptions &options) {
  bool isCountFixed = options.numLabels || found.size() == given.size();
  bool keepsNames = !arePlaceholders(given) && (isCountFixed || !options.ignoreMismatchedSizes);
  bool needsSpareClasses = options.numLabels && found.size() != given.size();
  if ((keepsNames || needsSpareClasses) && coversLabels(given, found))
    return given;
  if (needsSpareClasses)
    throw badInput("--num_labels is {}, but '{}' has the {} labels {}; drop the flag", given.size(),
                   source.file.string(), found.size(), quoteNames(found));
  if (!arePlaceholders(given) && found.size() == given.size())
    warn(fmt::format("the checkpoint's labels, {}, give way to those of '{}'", quoteNames(given),
                     source.file.string()));
  return found;
}

static void takeFromFile(ChosenLabels &labels, const CompileOptions &options,
                         const DataSource &source, LabelSet found) {
  bool isRegression = labels.problem == regressionProblem;
  // Each list holds the targets themselves.
  if (isRegression && found.problem == LabelSet::MultiLabel)
    return;
  if (found.problem == LabelSet::Regression && !found.names.empty()) {
    labels = {mergeNames(std::move(labels.names), std::move(found.names), source, options),
              regressionProblem};
    return;
  }
  bool wantsScore =
      options.numLabels ? options.numLabels == 1 : isRegression || labels.names.size() == 1;
  bool areNumbers =
      llvm::all_of(found.names, [](auto &name) { return parseNumber(name).has_value(); });
  bool areTwoClasses = found.problem == LabelSet::SingleLabel && found.names.size() == 2 &&
                       (areUnnamed(found.names) || found.areDeclared);
  if (found.problem == LabelSet::Regression ||
      (wantsScore && found.problem == LabelSet::SingleLabel && (areNumbers || areTwoClasses))) {
    // A reranker's one output is a logit, which sentence-transformers trains with binary
    // cross-entropy. The scores of a new head are regression, wherever they lie.
    bool isReranker = labels.names.size() == 1 && !options.numLabels;
    bool isLogit = !isRegression && (areTwoClasses || (isReranker && found.areProbabilities));
    if (options.numLabels.value_or(1) != 1)
      throw badInput("--num_labels is {}, but the labels of '{}' are scores; drop the flag",
                     *options.numLabels, source.file.string());
    if (labels.names.size() != 1)
      labels.names = placeholderLabels(1);
    labels.problem =
        isLogit || labels.problem == multiLabelProblem ? multiLabelProblem : regressionProblem;
    return;
  }
  labels.names = mergeNames(std::move(labels.names), std::move(found.names), source, options);
  bool areSeveral = found.problem == LabelSet::MultiLabel || labels.problem == multiLabelProblem;
  labels.problem = areSeveral ? multiLabelProblem : singleLabelProblem;
}

/// Whether sentence-transformers saved it, which would train it with binary cross-entropy.
static bool isCrossEncoder(Config &config) {
  return getSentenceModelKind(config.getDirectory()) == SentenceModelKind::CrossEncoder ||
         readScoreFunction(config.getDirectory(), config.getObject()) !=
             pef::ScoreFunction::ByProblem;
}

ChosenLabels chooseLabels(Config &config, const CompileOptions &options, LabelReader read) {
  ChosenLabels labels{getGivenNames(config, options), config.getProblemType()};
  if (std::optional<DataSource> source = findTrainingData(options)) {
    takeFromFile(labels, options, *source, read(*source, options.skipBadExamples));
    inform(fmt::format("{} with the labels {}", labels.problem, quoteNames(labels.names)));
  }
  // One class is no choice, so the Trainer too takes a lone output for a score.
  if (labels.names.size() == 1 && labels.problem == singleLabelProblem)
    labels.problem.clear();
  if (labels.problem.empty() && options.phase == Phase::Train)
    labels.problem = labels.names.size() > 1  ? singleLabelProblem
                     : isCrossEncoder(config) ? multiLabelProblem
                                              : regressionProblem;
  config.setLabels(labels.names, labels.problem);
  return labels;
}

ChosenLabels chooseTags(Config &config, const CompileOptions &options) {
  std::vector<std::string> names = getGivenNames(config, options);
  if (std::optional<DataSource> source = findTrainingData(options)) {
    names = mergeNames(std::move(names), readLabelsOfWords(*source, options.skipBadExamples).names,
                       *source, options);
    inform(fmt::format("the labels are {}", quoteNames(names)));
  }
  config.setLabels(names, "");
  return {names};
}

} // namespace kiln
