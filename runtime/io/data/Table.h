// The one reader of rows, for training, evaluation and --input. Whatever the format, it gives each
// row as an object of named cells.
#pragma once

#include "runtime/io/data/TableFormat.h"

#include <deque>

namespace kiln {

class Table {
public:
  /// A data set, which its reader will hold in memory.
  explicit Table(const DataSource &source);
  /// The same, from a text file that is open already.
  Table(const DataSource &source, LineReader text);

  /// The rows of --input, of which there may be any number. Text that is neither JSON nor named as
  /// a table has a row on each line, with the one cell `lineField`; if that is empty, it is JSON.
  static Table openInput(const DataSource &source, const std::string &lineField);

  /// For errors: the path, or "standard input".
  const std::string &name() const { return file; }

  /// Whether all rows have the same columns. Otherwise `columns` has the fields of the sample.
  bool hasFixedColumns() const { return format->columns.has_value(); }
  const Columns &columns() const { return format->columns ? *format->columns : sampledColumns; }
  /// Whether each row is one line of JSON or of plain text.
  bool hasLines() const { return !hasFixedColumns() && !format->arrayName; }

  /// Those that the data's features declare for a column, or none.
  std::vector<std::string> classNamesOf(const std::string &column) const;

  /// The first rows. An input that arrives through a pipe has none.
  const std::deque<TableRow> &sample() const { return ahead; }

  /// Tells the user which column serves for what, as in {"the text", "body"}, and which are unused.
  /// Later rows may lack all other cells but their id. Call it before `next`.
  void use(std::span<const std::pair<std::string, std::string>> roles);
  /// The same, where the first of each pair is a task's field, such as `text`.
  void useFields(std::vector<std::pair<std::string, std::string>> fields);
  /// Tells the user only how the file was read.
  void useAll();

  /// Nothing at the end or, unless `wait`, while no whole row has arrived.
  std::optional<TableRow> next(bool wait = true);

  /// "file:line", or "file: [index]".
  std::string placeOf(uint64_t line) const;

  /// The row's `id` or `idx` as JSON, or empty.
  std::string idOf(const TableRow &row) const;

  /// The share of the input that has been read, if it is known.
  std::optional<double> fractionRead() const { return format->fractionRead(); }

private:
  Table(std::string name, std::unique_ptr<TableFormat> format, bool takesSample);

  std::string file;
  std::unique_ptr<TableFormat> format;
  Columns sampledColumns;
  std::optional<std::string> idColumn;
  std::deque<TableRow> ahead;
};

/// Whether the file is named *.json, *.jsonl or *.ndjson.
bool isJsonName(const std::filesystem::path &path);

/// Whether the file is named *.csv or *.tsv.
bool isCsvName(const std::filesystem::path &path);

/// Whether a text file's name or first line marks it as JSON.
bool holdsJson(const DataSource &source, LineReader &text);

} // namespace kiln
