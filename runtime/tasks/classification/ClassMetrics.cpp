// A classifier's metrics, as scikit-learn defines them, and the model's own loss.
#include "runtime/tasks/Scores.h"
#include "runtime/tasks/Statistics.h"
#include "runtime/tasks/classification/Classifier.h"

#include <cmath>

namespace kiln {

/// The mean over the classes that occur in a label or a prediction.
static double macroF1(std::span<const ConfusionCounts> classes) {
  double sum = 0, count = 0;
  for (const ConfusionCounts &counts : classes) {
    sum += counts.f1();
    count += counts.predicted + counts.actual > 0;
  }
  return count > 0 ? sum / count : 0;
}

static std::vector<double> measureSingleLabel(std::span<const GroundTruth> groundTruths,
                                              Outputs logits, double smoothing) {
  std::vector<ConfusionCounts> classes(logits.front().size());
  double loss = 0, right = 0;
  for (size_t i = 0; i < groundTruths.size(); ++i) {
    size_t actual = groundTruths[i].labels.front(), predicted = indexOfBest(logits[i]);
    loss += crossEntropy(logits[i], actual, smoothing);
    right += predicted == actual;
    for (size_t label = 0; label < classes.size(); ++label)
      classes[label].add(label == predicted, label == actual);
  }
  auto count = static_cast<double>(groundTruths.size());
  return {loss / count, right / count, macroF1(classes)};
}

static std::vector<double> measureMultiLabel(std::span<const GroundTruth> groundTruths,
                                             Outputs logits) {
  std::vector<ConfusionCounts> classes(logits.front().size());
  ConfusionCounts all;
  double loss = 0, right = 0;
  for (size_t i = 0; i < groundTruths.size(); ++i) {
    bool areAllRight = true;
    for (size_t label = 0; label < classes.size(); ++label) {
      double logit = logits[i][label], target = groundTruths[i].targets[label];
      loss += logSumExp(std::array{logits[i][label], 0.0F}) - logit * target;
      bool isPredicted = logit > 0, isActual = target > 0.5;
      classes[label].add(isPredicted, isActual);
      all.add(isPredicted, isActual);
      areAllRight &= isPredicted == isActual;
    }
    right += areAllRight;
  }
  auto count = static_cast<double>(groundTruths.size());
  return {loss / count / static_cast<double>(classes.size()), right / count, macroF1(classes),
          all.f1()};
}

/// With several outputs, the correlations are averaged over the outputs.
static std::vector<double> measureRegression(std::span<const GroundTruth> groundTruths,
                                             Outputs logits) {
  double squares = 0, pearson = 0, spearman = 0;
  size_t outputs = logits.front().size();
  for (size_t output = 0; output < outputs; ++output) {
    std::vector<double> predicted, actual;
    for (size_t i = 0; i < groundTruths.size(); ++i) {
      predicted.push_back(logits[i][output]);
      actual.push_back(groundTruths[i].targets[output]);
      squares += std::pow(predicted.back() - actual.back(), 2);
    }
    pearson += pearsonCorrelation(predicted, actual);
    spearman += spearmanCorrelation(predicted, actual);
  }
  auto count = static_cast<double>(outputs);
  double error = squares / count / static_cast<double>(groundTruths.size());
  return {error, error, pearson / count, spearman / count};
}

std::vector<std::string> classMetricNames(Classifier::Problem problem) {
  if (problem == Classifier::Regression)
    return {"loss", "mse", "pearson", "spearmanr"};
  if (problem == Classifier::MultiLabel)
    return {"loss", "accuracy", "f1", "micro_f1"};
  return {"loss", "accuracy", "f1"};
}

std::vector<Metric> classMetrics(const Classifier &classifier,
                                 std::span<const GroundTruth> groundTruths, Outputs logits) {
  Classifier::Problem problem = classifier.problem();
  std::vector<double> values =
      problem == Classifier::Regression ? measureRegression(groundTruths, logits)
      : problem == Classifier::MultiLabel
          ? measureMultiLabel(groundTruths, logits)
          : measureSingleLabel(groundTruths, logits, classifier.labelSmoothing());
  std::vector<std::string> names = classMetricNames(problem);
  std::vector<Metric> metrics;
  metrics.reserve(values.size());
  for (double value : values)
    metrics.push_back({names[metrics.size()], value});
  return metrics;
}

} // namespace kiln
