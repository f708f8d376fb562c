// GLUE's F1 is that of the positive class, and not the mean over the classes.
#include "runtime/tasks/classification/Glue.h"

#include "runtime/base/OutputFile.h"
#include "runtime/tasks/Scores.h"
#include "runtime/tasks/Statistics.h"

#include <cmath>

namespace kiln {

GlueSet::GlueSet(const Classifier &classifier, std::string task,
                 std::span<const std::string> declared)
    : ClassifiedSet(classifier), task(std::move(task)) {
  size_t classes = this->task == "stsb" ? 1 : this->task == "mnli" ? 3 : 2;
  if (classifier.names().size() != classes ||
      classifier.problem() != (classes == 1 ? Classifier::Regression : Classifier::SingleLabel))
    throw badInput("the GLUE task {} needs {}, which the model does not give; for other labels, "
                   "give --task_name text-classification",
                   this->task,
                   classes == 1 ? "a score" : fmt::format("one of {} classes", classes));
  if (declared.size() == 2)
    positive = LabelIndex(classifier.names(), declared).classOf(normalizeLabel(declared[1]));
}

std::vector<std::string> GlueSet::metricNames() const {
  if (task == "cola")
    return {"loss", "matthews_correlation"};
  if (task == "stsb")
    return {"loss", "pearson", "spearmanr", "combined_score"};
  if (task == "mrpc" || task == "qqp")
    return {"loss", "accuracy", "f1", "combined_score"};
  return {"loss", "accuracy"};
}

std::vector<Metric> GlueSet::metrics() const {
  std::map<std::string, double> values;
  for (const auto &[name, value] : ClassifiedSet::metrics())
    values[name] = value;
  ConfusionCounts counts;
  std::vector<double> predicted, actual;
  for (size_t i = 0; task != "stsb" && i < size(); ++i) {
    predicted.push_back(std::cmp_equal(indexOfBest(logits[i]), positive));
    actual.push_back(groundTruths[i].labels.front() == positive);
    counts.add(predicted.back() > 0, actual.back() > 0);
  }
  values["f1"] = counts.f1();
  // For two classes, Matthews' correlation is Pearson's.
  values["matthews_correlation"] = pearsonCorrelation(predicted, actual);

  std::vector<Metric> metrics;
  for (const std::string &name : metricNames())
    metrics.push_back({name, name == "combined_score" ? (metrics[1].value + metrics[2].value) / 2
                                                      : values[name]});
  return metrics;
}

void PredictedTexts::observe(size_t example, Outputs outputs) {
  const std::vector<float> &logits = outputs.front();
  predictions.resize(size());
  std::string &text = predictions[example];
  text = logits.size() == 1 ? fmt::format("{:.3f}", logits.front())
                            : classifier.names()[indexOfBest(logits)];
  std::ranges::replace_if(text, [](char c) { return c == '\t' || c == '\n' || c == '\r'; }, ' ');
}

void PredictedTexts::writePredictions(const std::filesystem::path &directory,
                                      std::string_view setName) const {
  // The file has no form for several labels or scores.
  if (classifier.names().size() > 1 && classifier.problem() != Classifier::SingleLabel)
    return;
  std::string text = "index\tprediction\n";
  for (size_t i = 0; i < predictions.size(); ++i)
    text += fmt::format("{}\t{}\n", i, predictions[i]);
  writeFile(directory / fmt::format("predict_results_{}.txt", setName), text);
}

} // namespace kiln
