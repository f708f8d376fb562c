// Reads the labels of the training data. A checkpoint keeps its own labels if they cover the
// data's, so that its trained head keeps its meaning.
#include "compiler/pipeline/TrainingData.h"

#include "runtime/base/Error.h"
#include "runtime/io/checkpoint/LabelNames.h"
#include "runtime/io/data/Cells.h"
#include "runtime/io/data/Columns.h"
#include "runtime/io/data/Dataset.h"
#include "runtime/io/data/LabelledExamples.h"
#include "runtime/io/data/Labels.h"
#include "runtime/io/data/TaskInference.h"
#include "runtime/io/model/ModelConfig.h"
#include "runtime/io/model/SentenceModules.h"

namespace kiln {

static std::vector<std::string> getGivenNames(Config &config,
                                              const TrainingDataSettings &settings) {
  std::vector<std::string> names = config.getLabels();
  size_t count = settings.numLabels.value_or(names.size());
  return count == names.size() ? names : placeholderLabels(count);
}

static std::optional<DataSource> openTrainingData(const TrainingDataSettings &settings) {
  return findTrainingData(settings.file, settings.dataset, settings.format, settings.hub);
}

std::optional<std::string> findTaskInData(const TrainingDataSettings &settings) {
  std::optional<DataSource> data = openTrainingData(settings);
  std::optional<std::string> task = data ? inferTaskFromLabels(*data) : std::nullopt;
  if (task)
    inform(fmt::format("'{}' has {}, so the task is {}", data->file.string(),
                       task == "feature-extraction" ? "anchors and positives" : "labels", *task));
  return task;
}

/// Chooses between the model's class names, `given`, and those `found` in the training data.
static std::vector<std::string> mergeNames(std::vector<std::string> given,
                                           std::vector<std::string> found, const DataSource &source,
                                           const TrainingDataSettings &settings) {
  bool isCountFixed = settings.numLabels || found.size() == given.size();
  bool keepsNames = !arePlaceholders(given) && (isCountFixed || !settings.ignoreMismatchedSizes);
  bool needsSpareClasses = settings.numLabels && found.size() != given.size();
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

static void takeFromFile(ClassLabels &labels, const TrainingDataSettings &settings,
                         const DataSource &source, LabelSet found) {
  bool isRegression = labels.problem == regressionProblem;
  // For a regression model, a list in the data holds the targets and names no classes.
  if (isRegression && found.problem == LabelSet::MultiLabel)
    return;
  if (found.problem == LabelSet::Regression && !found.names.empty()) {
    labels = {mergeNames(std::move(labels.names), std::move(found.names), source, settings),
              regressionProblem};
    return;
  }
  bool wantsScore =
      settings.numLabels ? settings.numLabels == 1 : isRegression || labels.names.size() == 1;
  bool areNumbers =
      llvm::all_of(found.names, [](auto &name) { return parseNumber(name).has_value(); });
  bool areTwoClasses = found.problem == LabelSet::SingleLabel && found.names.size() == 2 &&
                       (areUnnamedLabels(found.names) || found.areDeclared);
  if (found.problem == LabelSet::Regression ||
      (wantsScore && found.problem == LabelSet::SingleLabel && (areNumbers || areTwoClasses))) {
    // A reranker's one output is a logit, which sentence-transformers trains with binary
    // cross-entropy. A new head treats scores as regression targets, even if they all lie from 0 to
    // 1.
    bool isReranker = labels.names.size() == 1 && !settings.numLabels;
    bool isLogit = !isRegression && (areTwoClasses || (isReranker && found.areProbabilities));
    if (settings.numLabels.value_or(1) != 1)
      throw badInput("--num_labels is {}, but the labels of '{}' are scores; drop the flag",
                     *settings.numLabels, source.file.string());
    if (labels.names.size() != 1)
      labels.names = placeholderLabels(1);
    labels.problem =
        isLogit || labels.problem == multiLabelProblem ? multiLabelProblem : regressionProblem;
    return;
  }
  labels.names = mergeNames(std::move(labels.names), std::move(found.names), source, settings);
  bool areSeveral = found.problem == LabelSet::MultiLabel || labels.problem == multiLabelProblem;
  labels.problem = areSeveral ? multiLabelProblem : singleLabelProblem;
}

/// Whether the model is a sentence-transformers cross-encoder, which is trained with binary
/// cross-entropy.
static bool isCrossEncoder(Config &config) {
  return getSentenceModelKind(config.getDirectory()) == SentenceModelKind::CrossEncoder ||
         readScoreFunction(config.getDirectory(), config.getObject()) !=
             pef::ScoreFunction::ByProblem;
}

static ClassLabels chooseSequenceLabels(Config &config, Phase phase,
                                        const TrainingDataSettings &settings, LabelReader read) {
  ClassLabels labels{getGivenNames(config, settings), config.getProblemType()};
  if (std::optional<DataSource> source = openTrainingData(settings)) {
    takeFromFile(labels, settings, *source, read(*source, settings.skipBadExamples));
    inform(fmt::format("{} with the labels {}", labels.problem, quoteNames(labels.names)));
  }
  // A softmax over one class is constant, so a single output is a score, as it is for the Trainer.
  if (labels.names.size() == 1 && labels.problem == singleLabelProblem)
    labels.problem.clear();
  if (labels.problem.empty() && phase == Phase::Train)
    labels.problem = labels.names.size() > 1  ? singleLabelProblem
                     : isCrossEncoder(config) ? multiLabelProblem
                                              : regressionProblem;
  return labels;
}

static ClassLabels chooseTags(Config &config, const TrainingDataSettings &settings) {
  std::vector<std::string> names = getGivenNames(config, settings);
  if (std::optional<DataSource> source = openTrainingData(settings)) {
    names = mergeNames(std::move(names), readLabelsOfWords(*source, settings.skipBadExamples).names,
                       *source, settings);
    inform(fmt::format("the labels are {}", quoteNames(names)));
  }
  return {names};
}

ClassLabels chooseLabels(LabelUnit unit, Config &config, Phase phase,
                         const TrainingDataSettings &settings) {
  switch (unit) {
  case LabelUnit::None:
    return {};
  case LabelUnit::Text:
    return chooseSequenceLabels(config, phase, settings, readLabelsOfTexts);
  case LabelUnit::Image:
    return chooseSequenceLabels(config, phase, settings, readLabelsOfImages);
  case LabelUnit::Word:
    return chooseTags(config, settings);
  }
  llvm_unreachable("unknown label unit");
}

ClassLabels chooseRerankerLabel(pef::BatchLoss loss, Config &config,
                                const TrainingDataSettings &settings) {
  if (loss != pef::BatchLoss::Mnrl && loss != pef::BatchLoss::Mse)
    throw badInput("--loss {} compares embeddings, and a reranker takes mnrl or mse. To train this "
                   "model as an embedder, give --task_name feature-extraction",
                   pef::nameOf(loss));
  if (settings.numLabels.value_or(1) != 1)
    throw badInput("--num_labels is {}, but a reranker has one output; drop the flag",
                   *settings.numLabels);
  std::vector<std::string> names = config.getLabels();
  return {names.size() == 1 ? names : placeholderLabels(1),
          loss == pef::BatchLoss::Mse ? regressionProblem : multiLabelProblem};
}

} // namespace kiln
