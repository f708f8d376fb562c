// Reads the texts of a corpus: the lines of a text file, or the column `text` of a table.
#pragma once

#include "runtime/data/BadExamples.h"
#include "runtime/data/DataFile.h"

namespace kiln {

/// A file named *.json, *.jsonl or *.ndjson holds JSON Lines or an array of rows, and *.csv and
/// *.tsv a table. In any other each line is a text, even a blank one. The source's limit is left to
/// the caller, since it counts examples.
std::vector<std::string> readTexts(const DataSource &source, BadExamples &bad);

} // namespace kiln
