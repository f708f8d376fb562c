// Reads rows for training, evaluation and --input. Whatever the file format, each row is a JSON
// object of named cells.
#pragma once

#include "runtime/base/Json.h"
#include "runtime/io/data/Columns.h"
#include "runtime/io/data/DataSource.h"
#include "runtime/io/data/FileFormat.h"
#include "runtime/io/data/LineReader.h"

#include <deque>

namespace kiln {

struct TableRow {
  /// The row's line number, or its position if the format has no lines. Both start at 1.
  uint64_t line = 0;
  /// An object, unless there is an error.
  Json cells;
  /// Why the row cannot be read, or empty.
  std::string error;

  /// Returns the cell, or JSON null if it is missing. Throws if the row has an error.
  const Json &at(const std::string &column) const;
};

/// Each file format implements this, and Table chooses among them.
class TableFormat {
public:
  virtual ~TableFormat() = default;

  /// Returns nullopt at the end of the input. Without `wait`, also if no complete row has arrived.
  virtual std::optional<TableRow> next(bool wait) = 0;

  virtual std::optional<double> fractionRead() const = 0;

  /// A format that supports column projection restarts with only these columns, and returns true.
  virtual bool restartWithColumns(std::span<const std::string> /*columns*/) { return false; }

  /// Absent where each row names its own fields.
  std::optional<Columns> columns;
  ClassNames classNames;
  /// Set if rows have no line numbers. Errors then name a row by index, as in "data[0]" or "[0]".
  std::optional<std::string> arrayName;
  /// Notes for the user on how the file was read, such as title lines that were skipped.
  std::vector<std::string> notes;
};

/// `usual` is the delimiter that the file's name suggests.
std::unique_ptr<TableFormat> openCsv(LineReader text, char usual, const DataOptions &options);

std::unique_ptr<TableFormat> openJsonLines(LineReader text);

/// JSON Lines, an array of rows, such an array under `data`, or one row.
std::unique_ptr<TableFormat> openJson(LineReader text);

/// Each line that is not blank is a row, with the one cell `field`.
std::unique_ptr<TableFormat> openPlainLines(LineReader text, std::string field);

/// Whether the source is Parquet or Arrow: a file, a directory of them, or shards.
bool isColumnar(const DataSource &source);

/// With `inMemory`, the size limits for an in-memory dataset apply.
std::unique_ptr<TableFormat> openColumnar(const DataSource &source, bool inMemory);

class Table {
public:
  /// Opens a dataset that the caller will load into memory, so the size limits apply.
  explicit Table(const DataSource &source);
  /// The same, for a text file that is already open.
  Table(const DataSource &source, LineReader text);

  /// Opens --input, which may have any number of rows. Text that is not JSON and has no table
  /// extension gives one row per line, with the single cell `lineField`. If `lineField` is empty,
  /// the text is read as JSON.
  static Table openInput(const DataSource &source, const std::string &lineField);

  /// For errors: the path, or "standard input".
  const std::string &name() const { return file; }

  /// Whether all rows have the same columns. Otherwise `columns` has the fields of the sample.
  bool hasFixedColumns() const { return format->columns.has_value(); }
  const Columns &columns() const { return format->columns ? *format->columns : sampledColumns; }
  /// Whether each row is one line of JSON or of plain text.
  bool hasLines() const { return !hasFixedColumns() && !format->arrayName; }

  /// The class names that the dataset's features declare for a column, if any.
  std::vector<std::string> classNamesOf(const std::string &column) const;

  /// The first rows. Empty for an input that is streamed from a pipe.
  const std::deque<TableRow> &sample() const { return lookahead; }

  /// Selects columns by role, as in {"the text", "body"}, and prints them and the unused ones.
  /// Later rows may have only these cells and their id. Call it before `next`.
  void use(std::span<const std::pair<std::string, std::string>> roles);
  /// Like `use`, where each role is the name of a task's field, such as `text`.
  void useFields(std::vector<std::pair<std::string, std::string>> fields);
  /// Keeps all columns, and prints only the notes on how the file was read.
  void useAll();

  /// Returns nullopt at the end of the input. Without `wait`, also if no complete row has arrived.
  std::optional<TableRow> next(bool wait = true);

  /// "file:line", or "file: [index]".
  std::string placeOf(uint64_t line) const;

  /// The row's `id` or `idx` as JSON, or empty.
  std::string idOf(const TableRow &row) const;

  /// The fraction of the input that has been read, if it is known.
  std::optional<double> fractionRead() const { return format->fractionRead(); }

private:
  Table(const DataSource &source, FileFormat fileFormat);
  Table(std::string name, std::unique_ptr<TableFormat> format, bool takesSample);

  std::string file;
  std::unique_ptr<TableFormat> format;
  Columns sampledColumns;
  std::optional<std::string> idColumn;
  std::deque<TableRow> lookahead;
};

/// Makes an example of each remaining row, up to the source's limit. An example starts with its id
/// and its place, and `readCells(row, example)` fills in the rest, or throws if the row is bad.
template <typename Example>
std::vector<Example> readExamples(Table &table, const DataSource &source, BadExamples &bad,
                                  const auto &readCells) {
  std::vector<Example> examples;
  for (uint64_t index = 0; !source.reachesLimit(examples.size()); ++index) {
    std::optional<TableRow> row = table.next();
    if (!row)
      break;
    Example example{.id = table.idOf(*row), .where = table.placeOf(row->line)};
    if (example.id.empty())
      example.id = std::to_string(index);
    if (bad.passes(example.where, [&] { readCells(*row, example); }))
      examples.push_back(std::move(example));
  }
  return examples;
}

/// The format that the source's name gives, unless its contents are those of a binary format.
FileFormat formatOf(const DataSource &source);

/// Whether a text file's name or first line marks it as JSON.
bool holdsJson(const DataSource &source, LineReader &text);

} // namespace kiln
