// Reads the examples of token classification: CoNLL, or a table with lists of words and of tags.
#pragma once

#include "runtime/data/BadExamples.h"
#include "runtime/data/Columns.h"
#include "runtime/data/DataFile.h"

namespace kiln {

struct TaggedSentence {
  /// As JSON: the row's own, or its index.
  std::string id;
  /// "file:line", for messages.
  std::string where;
  /// At least one.
  std::vector<std::string> words;
  /// One for each word, spelt as labels are; none if tags were not asked for.
  std::vector<std::string> tags;
};

/// The source's good examples, of which there is at least one.
std::vector<TaggedSentence> readTaggedSentences(const DataSource &source, const ColumnNames &names,
                                                bool labelled, BadExamples &bad);

} // namespace kiln
