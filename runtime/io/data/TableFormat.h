// What each format of table provides. Table chooses among them.
#pragma once

#include "runtime/base/Json.h"
#include "runtime/io/data/Columns.h"
#include "runtime/io/data/DataSource.h"
#include "runtime/io/data/LineReader.h"

namespace kiln {

struct TableRow {
  /// Its line or, where rows have no lines, its number, from 1.
  uint64_t line = 0;
  /// An object, unless there is a fault.
  Json cells;
  /// Why the row cannot be read, or empty.
  std::string fault;

  /// The cell, or null. Throws the row's fault.
  const Json &at(const std::string &column) const;
};

class TableFormat {
public:
  virtual ~TableFormat() = default;

  /// Nothing at the end or, unless `wait`, while no whole row has arrived.
  virtual std::optional<TableRow> next(bool wait) = 0;

  virtual std::optional<double> fractionRead() const = 0;

  /// A format that can skip columns starts again with these alone, and returns true.
  virtual bool restartWith(std::span<const std::string> /*columns*/) { return false; }

  /// Absent where each row names its own fields.
  std::optional<Columns> columns;
  ClassNames classNames;
  /// Set where rows have no lines. They are then named by an index, as in "data[0]" or "[0]".
  std::optional<std::string> arrayName;
  /// What the user should know of how the file was read, such as the titles that were skipped.
  std::vector<std::string> remarks;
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

/// With `isHeld`, the limits of a data set in memory apply.
std::unique_ptr<TableFormat> openColumnar(const DataSource &source, bool isHeld);

} // namespace kiln
