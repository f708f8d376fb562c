// Each file format implements TableFormat, and Table chooses among them.
#pragma once

#include "runtime/base/Json.h"
#include "runtime/io/data/Columns.h"
#include "runtime/io/data/DataSource.h"
#include "runtime/io/data/LineReader.h"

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

} // namespace kiln
