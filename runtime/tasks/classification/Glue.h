// The metrics and the predictions file of run_glue.py.
#pragma once

#include "runtime/tasks/classification/Classifier.h"

namespace kiln {

/// A validation set that is scored by its GLUE task's own metrics.
class GlueSet final : public ClassifiedSet {
public:
  /// `declared` are the dataset's class names, of which the second is the positive one.
  GlueSet(const Classifier &classifier, std::string task, std::span<const std::string> declared);

  std::vector<Metric> metrics() const override;
  std::vector<std::string> metricNames() const override;

private:
  std::string task;
  int32_t positive = 1;
};

/// A test set of texts to classify.
class PredictedTexts final : public PreparedSet {
public:
  explicit PredictedTexts(const Classifier &classifier) : classifier(classifier) {}

  /// Writes predict_results_<setName>.txt, which has a class or a score for each text.
  void writePredictions(const std::filesystem::path &directory,
                        std::string_view setName) const override;

private:
  void observe(size_t example, Outputs outputs) override;

  const Classifier &classifier;
  std::vector<std::string> predictions;
};

} // namespace kiln
