// Reads the examples of token classification: CoNLL, or a table with lists of words and of tags.
#pragma once

#include "runtime/io/data/DataSource.h"

namespace kiln {

struct TaggedSentence {
  /// The row's id or else its index, as JSON.
  std::string id;
  /// "file:line", for messages.
  std::string where;
  /// At least one.
  std::vector<std::string> words;
  /// One per word, normalized like labels. Empty if tags were not requested.
  std::vector<std::string> tags;
};

using TaggedSentences = LabelledData<TaggedSentence>;

/// Returns the source's valid examples, and throws if there are none.
TaggedSentences readTaggedSentences(const DataSource &source, bool labelled, BadExamples &bad);

} // namespace kiln
