// Finds the separator and the header of a table that may have a title above it, or no header.
#pragma once

#include "runtime/data/Records.h"

#include <span>

namespace kiln {

struct TableLayout {
  Dialect dialect;
  /// The header's names, or "1", "2" and so on where there is none.
  std::vector<std::string> columns;
  bool hasHeader = true;
  /// Spaces follow the header's separators, so those around any cell are no part of it.
  bool isPadded = false;
  /// The records above the first row of data.
  size_t leadingRecords = 0;
};

/// `usual` is the separator that the file's name suggests. A record that holds one of `names`, in
/// any case, is the header.
TableLayout findLayout(std::string_view text, char usual, std::span<const std::string> names);

} // namespace kiln
