// Finds the delimiter and the header of a table that may have a title above it, or no header.
#pragma once

#include "runtime/io/data/CsvReader.h"
#include "runtime/io/data/DataOptions.h"

namespace kiln {

struct TableLayout {
  Dialect dialect;
  /// The header's names, or "1", "2" and so on where there is none.
  std::vector<std::string> columns;
  bool hasHeader = true;
  /// Spaces follow the header's delimiters, so those around any cell are no part of it.
  bool isPadded = false;
  /// The lines above the table that are not blank.
  std::vector<Record> titles;
  /// The first line that is neither a title nor the header.
  uint64_t firstLine = 1;
};

/// `usual` is the delimiter that the file's name suggests. Where two readings are plausible, the
/// error names the flag that decides.
TableLayout findLayout(std::string_view text, const std::string &file, char usual,
                       const DataOptions &options);

} // namespace kiln
