// Reads the examples of text classification from a table.
#pragma once

#include "runtime/data/BadExamples.h"
#include "runtime/data/Columns.h"
#include "runtime/data/DataFile.h"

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

/// The source's good examples, of which there is at least one.
std::vector<LabelledText> readLabelledTexts(const DataSource &source, const ColumnNames &names,
                                            bool labelled, BadExamples &bad);

} // namespace kiln
