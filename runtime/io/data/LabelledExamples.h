// Reads the examples of text classification and image classification.
#pragma once

#include "runtime/io/data/DataSource.h"
#include "runtime/io/data/MediaDirectory.h"

namespace kiln {

struct LabelledText {
  /// The row's id or else its index, as JSON.
  std::string id;
  /// "file:line", for messages.
  std::string where;
  std::string text;
  std::optional<std::string> pair;
  /// Trimmed, with numbers in their shortest form ("1" for "1.0", "4.75" for "4,75"). There is
  /// exactly one unless `hasLabelList`, and none if labels were not requested.
  std::vector<std::string> labels;
  bool hasLabelList = false;
  /// The texts of a tuple after its first two.
  std::vector<std::string> negatives;

  bool hasLabel() const { return hasLabelList || !labels.empty(); }
};

using LabelledTexts = LabelledData<LabelledText>;

/// Returns the source's valid examples, and throws if there are none. With a `modality`, each text
/// is the path or data URL of an image or audio file.
LabelledTexts readLabelledTexts(const DataSource &source, bool labelled, BadExamples &bad,
                                std::optional<Modality> modality = std::nullopt);

/// Reads the rows that train or evaluate an embedder or a reranker: an anchor with its positive and
/// any negatives, or one or two texts with a label, which may be a list. A reranker's label is for
/// one pair, so it has no negatives.
LabelledTexts readTextTuples(const DataSource &source, BadExamples &bad, bool isReranker = false);

/// Reads images from one directory per class (ImageFolder), or from a table of paths.
/// Each example's text is the path or data URL of its image. No image is opened.
LabelledTexts readLabelledImages(const DataSource &source, bool labelled, BadExamples &bad);

} // namespace kiln
