// Reads CoNLL files, which have one word and its tags per line, and a blank line after each
// sentence.
#pragma once

#include "runtime/io/data/LineReader.h"
#include "runtime/io/data/TaggedSentences.h"

namespace kiln {

/// Prints which columns it uses. If the tag column is ambiguous, throws an error that names the
/// flag.
std::vector<TaggedSentence> readConll(LineReader file, const DataOptions &options, bool labelled,
                                      BadExamples &bad);

/// Whether the first lines of a text have a column of tags such as O and B-PER.
bool looksLikeConll(LineReader &file);

/// Splits a line at tabs if it has any between its fields, and otherwise at spaces.
std::vector<std::string_view> splitFields(std::string_view line,
                                          std::optional<char> delimiter = std::nullopt);

} // namespace kiln
