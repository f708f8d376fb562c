// Reads the examples of token classification: CoNLL, or a table with lists of words and of tags.
#pragma once

#include "runtime/io/data/BadExamples.h"
#include "runtime/io/data/DataSource.h"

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

using TaggedSentences = LabelledData<TaggedSentence>;

/// The source's good examples, of which there is at least one.
TaggedSentences readTaggedSentences(const DataSource &source, bool labelled, BadExamples &bad);

} // namespace kiln
