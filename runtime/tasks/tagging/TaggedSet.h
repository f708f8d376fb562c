// Sentences with a tag on each word, for evaluating a token classifier.
#pragma once

#include "runtime/tasks/PreparedSet.h"
#include "runtime/tasks/Statistics.h"

namespace kiln {

/// Counts the entities of one sentence as the CoNLL script and `seqeval` do, in any of the schemes
/// IOB1, IOB2 and IOBES. A tag without such a prefix counts as one that has I-.
void countEntities(std::span<const std::string_view> predicted,
                   std::span<const std::string_view> actual, ConfusionCounts &counts);

class TaggedSet final : public PreparedSet {
public:
  /// If the tags are only numbers, it is unknown which one is "O", so there are no entity metrics.
  TaggedSet(std::vector<std::string> tags, double labelSmoothing);

  /// `labels` has one for each token of the request's sequence. In a test set, they only mark the
  /// first token of each word.
  void addSentence(std::string id, Request request, std::vector<int32_t> labels);

  std::vector<Metric> metrics() const override;
  std::vector<std::string> metricNames() const override;
  /// Writes predictions.txt, which has a line of tags for each sentence.
  void writePredictions(const std::filesystem::path &directory, std::string_view) const override;

private:
  struct Sentence {
    std::vector<int32_t> labels;
    /// For each labelled token.
    std::vector<std::string_view> predicted, actual;
    double loss = 0;
  };

  void observe(size_t example, Outputs outputs) override;

  std::vector<std::string> tags;
  double labelSmoothing;
  bool areNamed;
  std::vector<Sentence> sentences;
};

} // namespace kiln
