// Cuts CSV and its relatives into records of cells, and finds out which relative a file is.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kiln {

struct Dialect {
  /// A line end stands for a table of one column.
  char separator = ',';
  /// Whether quotes around a cell protect it. GLUE's TSV files hold them as plain characters.
  bool quoted = true;
};

struct Record {
  /// Its first line, from 1.
  uint64_t line = 0;
  /// Without the empty ones at the end.
  std::vector<std::string> cells;
  /// The number of cells as written.
  size_t width = 0;
  /// A cell opens a quote and does not close it.
  bool hasOpenQuote = false;
  /// A cell holds a quote that a writer of quoted cells would have protected.
  bool hasBareQuote = false;
};

class RecordScanner {
public:
  RecordScanner(std::string_view text, Dialect dialect) : rest(text), dialect(dialect) {}

  /// Skips the records whose cells are all blank.
  std::optional<Record> next();

  size_t bytesLeft() const { return rest.size(); }

private:
  std::optional<std::string> takeQuotedCell();
  std::string takeCell(Record &record);

  std::string_view rest;
  Dialect dialect;
  uint64_t line = 1;
};

/// Whether tabs separate cells that no quotes protect.
bool hasPlainQuotes(std::string_view tabSeparated);

} // namespace kiln
