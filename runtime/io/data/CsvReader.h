// Parses CSV, TSV and similar formats into records, with libcsv.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kiln {

constexpr size_t maxColumns = 1 << 16;

struct Dialect {
  /// The delimiter of a single-column table. It never matches, because LineReader removes carriage
  /// returns.
  static constexpr char none = '\r';

  char delimiter = ',';
  /// Whether cells can be quoted. GLUE's TSV files use quotes as ordinary characters.
  bool quoted = true;
};

/// For messages: "a tab", or "';'".
std::string describeDelimiter(char delimiter);

struct Record {
  enum Quotes {
    Regular,
    /// An unquoted cell contains a quote, as in `5" disk`.
    Bare,
    /// A quoted cell continues after its closing quote, as in `"Wow" I said`.
    ClosedEarly,
    /// A quote is not closed on its own line, nor correctly on a later one.
    Open,
  };

  /// The number of the record's first line, from 1.
  uint64_t line = 0;
  /// For ClosedEarly and Open, these are the cells of the first line only, with quotes as ordinary
  /// characters.
  std::vector<std::string> cells;
  Quotes quotes = Regular;
  /// The record is `""`, which is how CSV writers distinguish a single empty cell from a blank
  /// line.
  bool isLoneEmptyCell = false;
  bool tooLong = false;

  /// The number of cells, not counting trailing blank ones.
  size_t filled() const;
};

class CsvReader {
public:
  /// `text` must outlive the reader, and end with a line feed.
  CsvReader(std::string_view text, Dialect dialect) : rest(text), dialect(dialect) {}

  /// Skips empty lines.
  std::optional<Record> next();

  size_t bytesLeft() const { return rest.size(); }

private:
  std::string_view rest;
  Dialect dialect;
  uint64_t line = 1;
};

/// Whether a tab-separated text uses quotes as ordinary characters (Python's QUOTE_NONE).
bool hasPlainQuotes(std::string_view tabSeparated);

} // namespace kiln
