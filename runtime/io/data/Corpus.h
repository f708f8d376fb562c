// Reads the texts of a corpus: the lines of a text file, or a column of a table.
#pragma once

#include "runtime/io/data/BadExamples.h"
#include "runtime/io/data/DataSource.h"

namespace kiln {

/// Whether a corpus is a table, by its name, its format or the flags.
bool isTableCorpus(const DataSource &source);

/// In a text file each line is a text, even a blank one. The source's limit is left to the caller,
/// since it counts examples.
std::vector<std::string> readCorpus(const DataSource &source, BadExamples &bad);

} // namespace kiln
