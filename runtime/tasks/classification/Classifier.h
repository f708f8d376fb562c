// The handling of labels and logits that text and image classification share.
#pragma once

#include "runtime/tasks/PreparedSet.h"
#include "runtime/tasks/TaskModel.h"

namespace kiln {

/// One label for single-label classification, or else a target for each logit.
struct GroundTruth {
  std::vector<int32_t> labels;
  std::vector<float> targets;
};

class Classifier {
public:
  enum Problem { SingleLabel, MultiLabel, Regression };

  /// With `topK`, an answer also ranks that many classes.
  Classifier(Classes classes, std::optional<uint32_t> topK);

  Problem problem() const { return kind; }
  const std::vector<std::string> &names() const { return classes.names; }
  double labelSmoothing() const { return classes.labelSmoothing; }

  /// The answer has the sequence's `label`, `score` and `logits`. The classifier must outlive the
  /// result.
  Request makeRequest(Sequence sequence) const;

  /// Returns a function that reads the labels of an example of `data`, and throws for labels that
  /// the model cannot have. The classifier must outlive the result.
  std::function<GroundTruth(const LabelledText &)> labelReader(const LabelledTexts &data) const;

private:
  GroundTruth readLabels(std::span<const std::string> cells, const LabelIndex &index,
                         bool areTargets) const;
  std::vector<float> scoresOf(std::span<const float> logits) const;
  std::string fieldsOf(std::span<const float> logits) const;

  Classes classes;
  Problem kind;
  std::optional<uint32_t> topK;
};

/// A classifier's metrics, from each example's ground truth and logits: `loss`, and either
/// `accuracy` and macro `f1`, or for regression `mse`, `pearson` and `spearmanr`.
std::vector<Metric> classMetrics(const Classifier &classifier,
                                 std::span<const GroundTruth> groundTruths, Outputs logits);
std::vector<std::string> classMetricNames(Classifier::Problem problem);

/// Labelled sequences for evaluating a classifier.
class ClassifiedSet : public PreparedSet {
public:
  explicit ClassifiedSet(const Classifier &classifier) : classifier(classifier) {}

  void addExample(std::string id, Example example);

  std::vector<Metric> metrics() const override {
    return classMetrics(classifier, groundTruths, logits);
  }
  std::vector<std::string> metricNames() const override {
    return classMetricNames(classifier.problem());
  }

protected:
  void observe(size_t example, Outputs outputs) override { logits[example] = outputs.front(); }

  const Classifier &classifier;
  std::vector<GroundTruth> groundTruths;
  std::vector<std::vector<float>> logits;
};

} // namespace kiln
