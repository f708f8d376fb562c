// Reads the texts of a corpus: the lines of a text file, or a column of a table.
#pragma once

#include "runtime/io/data/DataSource.h"

namespace kiln {

/// Whether a corpus is a table, judging by its name, its format and the flags.
bool isTableCorpus(const DataSource &source);

/// In a text file, every line is a text, even a blank one. The caller applies the source's limit,
/// because that counts examples instead of texts.
std::vector<std::string> readCorpus(const DataSource &source, BadExamples &bad);

} // namespace kiln
