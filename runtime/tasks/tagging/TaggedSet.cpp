// Loss and accuracy are means over the labelled words. An entity is correct if its type and both
// its boundaries match.
#include "runtime/tasks/tagging/TaggedSet.h"

#include "runtime/base/OutputFile.h"
#include "runtime/io/data/Cells.h"
#include "runtime/tasks/Scores.h"

#include <fmt/ranges.h>

#include <set>
#include <tuple>

namespace kiln {

/// A type, and the first and last word.
using Chunk = std::tuple<std::string_view, size_t, size_t>;

static std::set<Chunk> findChunks(std::span<const std::string_view> tags) {
  std::vector<Chunk> chunks;
  bool isOpen = false;
  for (size_t word = 0; word < tags.size(); ++word) {
    std::string_view tag = tags[word];
    bool hasPrefix = tag.find_first_of("BIES") == 0 && (tag.size() == 1 || tag[1] == '-');
    char role = tag == "O" ? 'O' : hasPrefix ? tag[0] : 'I';
    std::string_view type = hasPrefix ? tag.substr(1) : tag;
    if (isOpen && (role == 'I' || role == 'E') && type == std::get<0>(chunks.back()))
      std::get<2>(chunks.back()) = word;
    else if (role != 'O')
      chunks.emplace_back(type, word, word);
    isOpen = role == 'B' || role == 'I';
  }
  return {chunks.begin(), chunks.end()};
}

void countEntities(std::span<const std::string_view> predicted,
                   std::span<const std::string_view> actual, ConfusionCounts &counts) {
  std::set<Chunk> missed = findChunks(actual);
  for (const Chunk &chunk : findChunks(predicted))
    counts.add(/*isPredicted=*/true, missed.erase(chunk) > 0);
  counts.actual += static_cast<double>(missed.size());
}

TaggedSet::TaggedSet(std::vector<std::string> names, double labelSmoothing)
    : tags(std::move(names)), labelSmoothing(labelSmoothing),
      areNamed(!areUnnamedLabels(tags) &&
               !std::ranges::all_of(tags, [](auto &tag) { return parseNumber(tag).has_value(); })) {
}

std::vector<std::string> TaggedSet::metricNames() const {
  if (!areNamed)
    return {"loss", "accuracy"};
  return {"loss", "accuracy", "precision", "recall", "f1"};
}

void TaggedSet::addSentence(std::string id, Request request, std::vector<int32_t> labels) {
  add(std::move(id), std::move(request));
  sentences.push_back({std::move(labels)});
}

void TaggedSet::observe(size_t example, Outputs outputs) {
  Sentence &sentence = sentences[example];
  sentence = {std::move(sentence.labels)};
  for (size_t token = 0; token < sentence.labels.size(); ++token) {
    int32_t label = sentence.labels[token];
    if (label == ignoredLabel)
      continue;
    auto logits = std::span(outputs.front()).subspan(token * tags.size(), tags.size());
    sentence.loss += crossEntropy(logits, label, labelSmoothing);
    sentence.predicted.emplace_back(tags[indexOfBest(logits)]);
    sentence.actual.emplace_back(tags[label]);
  }
}

void TaggedSet::writePredictions(const std::filesystem::path &directory, std::string_view) const {
  std::string text;
  for (const Sentence &sentence : sentences)
    text += fmt::format("{}\n", fmt::join(sentence.predicted, " "));
  writeFile(directory / "predictions.txt", text);
}

std::vector<Metric> TaggedSet::metrics() const {
  ConfusionCounts entities;
  double loss = 0, words = 0, right = 0;
  for (const Sentence &sentence : sentences) {
    countEntities(sentence.predicted, sentence.actual, entities);
    loss += sentence.loss;
    for (size_t word = 0; word < sentence.actual.size(); ++word, ++words)
      right += sentence.predicted[word] == sentence.actual[word];
  }
  words = std::max(words, 1.0);
  if (!areNamed)
    return {{"loss", loss / words}, {"accuracy", right / words}};
  return {{"loss", loss / words},
          {"accuracy", right / words},
          {"precision", entities.precision()},
          {"recall", entities.recall()},
          {"f1", entities.f1()}};
}

} // namespace kiln
