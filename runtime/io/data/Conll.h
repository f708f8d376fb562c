// CoNLL has a word on each line, with its tags, and a blank line after each sentence.
#pragma once

#include "runtime/io/data/LineReader.h"
#include "runtime/io/data/TaggedSentences.h"

namespace kiln {

/// Says which columns it takes. Where two could hold the tags, the error names the flag.
std::vector<TaggedSentence> readConll(LineReader file, const DataOptions &options, bool labelled,
                                      BadExamples &bad);

/// Whether the first lines of a text have a column of tags such as O and B-PER.
bool looksLikeConll(LineReader &file);

/// Tabs separate the fields of a line that has any between them, and otherwise spaces do.
std::vector<std::string_view> splitFields(std::string_view line,
                                          std::optional<char> delimiter = std::nullopt);

} // namespace kiln
