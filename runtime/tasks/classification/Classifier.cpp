// Scores classes as the text-classification pipeline does, and reads labels as its script does.
#include "runtime/tasks/classification/Classifier.h"

#include "runtime/base/Error.h"
#include "runtime/io/checkpoint/LabelNames.h"
#include "runtime/io/data/Row.h"
#include "runtime/tasks/Scores.h"

#include <fmt/ranges.h>

#include <cmath>

namespace kiln {

static Classifier::Problem problemOf(const Classes &classes) {
  if (classes.problem == multiLabelProblem)
    return Classifier::MultiLabel;
  bool isScore = classes.problem == regressionProblem || classes.names.size() == 1;
  return isScore ? Classifier::Regression : Classifier::SingleLabel;
}

Classifier::Classifier(Classes given, std::optional<uint32_t> topK)
    : classes(std::move(given)), kind(problemOf(classes)), topK(topK) {}

static pef::ScoreFunction scoreFunctionOf(const Classes &classes) {
  using enum pef::ScoreFunction;
  if (classes.scoreFunction != ByProblem)
    return classes.scoreFunction;
  if (problemOf(classes) == Classifier::SingleLabel)
    return Softmax;
  // A single logit that is not declared as regression belongs to a reranker, and gets a sigmoid
  // too.
  return classes.problem == regressionProblem ? Identity : Sigmoid;
}

std::vector<float> Classifier::scoresOf(std::span<const float> logits) const {
  pef::ScoreFunction function = scoreFunctionOf(classes);
  if (function == pef::ScoreFunction::Softmax)
    return softmax(logits);
  std::vector<float> scores(logits.begin(), logits.end());
  for (float &score : scores)
    if (function == pef::ScoreFunction::Sigmoid)
      score = sigmoid(score);
    else if (function == pef::ScoreFunction::Tanh)
      score = std::tanh(score);
  return scores;
}

std::string Classifier::fieldsOf(std::span<const float> logits) const {
  requireFinite(logits);
  std::vector<float> scores = scoresOf(logits);
  auto describe = [&](size_t label) {
    return fmt::format(R"("label": {}, "score": {})", quoteJson(classes.names[label]),
                       floatJson(scores[label]));
  };
  std::string fields = describe(indexOfBest(logits)) + R"(, "logits": )" + floatsJson(logits);
  if (kind == MultiLabel) {
    std::vector<std::string> positiveLabels;
    for (size_t label = 0; label < logits.size(); ++label)
      if (logits[label] > 0)
        positiveLabels.push_back(quoteJson(classes.names[label]));
    fields += fmt::format(R"(, "labels": [{}])", fmt::join(positiveLabels, ", "));
  }
  if (topK) {
    std::vector<std::string> ranked;
    for (size_t label : rankScores(logits, *topK))
      ranked.push_back("{" + describe(label) + "}");
    fields += fmt::format(R"(, "alternatives": [{}])", fmt::join(ranked, ", "));
  }
  return fields;
}

Request Classifier::makeRequest(Sequence sequence) const {
  return {{std::move(sequence)}, [this](Outputs logits) { return fieldsOf(logits.front()); }};
}

std::function<GroundTruth(const LabelledText &)>
Classifier::labelReader(const LabelledTexts &data) const {
  return [this, index = LabelIndex(classes.names, data.classNames),
          areTargets = hasTargetVectors(data),
          declared = data.classNames](const LabelledText &example) {
    // A single output is the probability of the second of two classes.
    if (classes.names.size() == 1 && declared.size() == 2 && example.labels.size() == 1)
      return GroundTruth{{},
                         {static_cast<float>(example.labels[0] == normalizeLabel(declared[1]))}};
    return readLabels(example.labels, index, areTargets);
  };
}

GroundTruth Classifier::readLabels(std::span<const std::string> cells, const LabelIndex &index,
                                   bool areTargets) const {
  size_t count = classes.names.size();
  if (kind == SingleLabel && cells.size() != 1)
    throw badInput("the example has {} labels, but the model gives one class; for several, compile "
                   "it with this file as --train_file",
                   cells.size());
  if (kind == SingleLabel)
    return {{index.classOf(cells.front())}};

  GroundTruth groundTruth;
  bool isSingleProbability = count == 1 && cells.size() == 1 && cells.front() != classes.names[0];
  if (kind == MultiLabel && !areTargets && !isSingleProbability) {
    groundTruth.targets.resize(count);
    for (const std::string &cell : cells)
      groundTruth.targets[index.classOf(cell)] = 1;
    return groundTruth;
  }
  if (cells.size() != count)
    throw badInput("the example has {} labels, but the model has {} outputs", cells.size(), count);
  for (const std::string &cell : cells) {
    float target = groundTruth.targets.emplace_back(static_cast<float>(scoreOfLabel(cell)));
    if (!std::isfinite(target) || (kind == MultiLabel && (target < 0 || target > 1)))
      throw badInput("the label {:.80} is out of range; for scores outside 0 to 1, compile with "
                     "this file as --train_file",
                     cell);
  }
  return groundTruth;
}

void ClassifiedSet::addExample(std::string id, Example example) {
  add(std::move(id), classifier.makeRequest(std::move(example.sequence)));
  groundTruths.push_back({std::move(example.labels), std::move(example.targets)});
  logits.emplace_back();
}

} // namespace kiln
