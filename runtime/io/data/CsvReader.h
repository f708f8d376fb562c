// Cuts CSV and its relatives into records of cells, with libcsv.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kiln {

constexpr size_t maxColumns = 1 << 16;

struct Dialect {
  /// Stands for a table of one column. LineReader leaves no carriage return in a text.
  static constexpr char none = '\r';

  char delimiter = ',';
  /// Whether quotes around a cell protect it. GLUE's TSV files hold them as plain characters.
  bool quoted = true;
};

/// For messages: "a tab", or "';'".
std::string describeDelimiter(char delimiter);

struct Record {
  enum Quotes {
    Regular,
    /// A cell holds a quote that a CSV writer would have protected, as in `5" disk`.
    Bare,
    /// A quoted cell goes on after its closing quote, as in `"Wow" I said`.
    ClosedEarly,
    /// A quote is not closed on its line, nor properly on a later one.
    Open,
  };

  /// Its first line, from 1.
  uint64_t line = 0;
  /// After ClosedEarly and Open, those of the one line, with quotes as plain characters.
  std::vector<std::string> cells;
  Quotes quotes = Regular;
  /// The record is `""`, which is how a writer keeps a lone empty cell from being a blank line.
  bool isLoneEmptyCell = false;
  bool tooLong = false;

  /// The number of cells without the blank ones at the end.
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

/// Whether tabs separate cells in which quotes are plain characters.
bool hasPlainQuotes(std::string_view tabSeparated);

} // namespace kiln
