// Detects the delimiter and the header of a CSV file, like Python's csv.Sniffer. The file may have
// title lines above the table, or no header.
#pragma once

#include "runtime/io/data/CsvReader.h"
#include "runtime/io/data/DataOptions.h"

namespace kiln {

struct CsvLayout {
  Dialect dialect;
  /// The header's names, or "1", "2" and so on where there is none.
  std::vector<std::string> columns;
  bool hasHeader = true;
  /// The header has spaces around its delimiters, so spaces around every cell are stripped.
  bool isPadded = false;
  /// The lines above the table that are not blank.
  std::vector<Record> titles;
  /// The first line that is neither a title nor the header.
  uint64_t firstLine = 1;
};

/// `usual` is the delimiter that the file's extension suggests. If the layout is ambiguous, throws
/// an error that names the flag to set.
CsvLayout sniffCsvLayout(std::string_view text, const std::string &file, char usual,
                         const DataOptions &options);

} // namespace kiln
