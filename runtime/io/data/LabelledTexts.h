// Reads the examples of text classification from a table.
#pragma once

#include "runtime/io/data/BadExamples.h"
#include "runtime/io/data/DataSource.h"
#include "runtime/io/data/MediaDirectory.h"

namespace kiln {

struct LabelledText {
  /// As JSON: the row's own, or its index.
  std::string id;
  /// "file:line", for messages.
  std::string where;
  std::string text;
  std::optional<std::string> pair;
  /// Trimmed, with numbers in their shortest spelling ("1" for "1.0", "4.75" for "4,75"). One,
  /// unless `hasLabelList`; none if labels were not asked for.
  std::vector<std::string> labels;
  bool hasLabelList = false;
};

using LabelledTexts = LabelledData<LabelledText>;

/// The source's good examples, of which there is at least one. With a `medium`, each text is the
/// path or the data URL of such a file.
LabelledTexts readLabelledTexts(const DataSource &source, bool labelled, BadExamples &bad,
                                std::optional<Medium> medium = std::nullopt);

} // namespace kiln
