// Gives the rows of a CSV, TSV, JSON or JSON Lines file, each as an object of named cells.
#pragma once

#include "runtime/base/Json.h"
#include "runtime/data/TableLayout.h"

#include <deque>
#include <filesystem>

namespace kiln {

struct TableRow {
  /// Its line or, in a JSON document, its number, from 1.
  uint64_t line = 0;
  Json cells;
  /// Why the row cannot be read, or empty.
  std::string fault;

  /// The cell, or null. Throws the row's fault.
  const Json &at(const std::string &column) const;
};

class Table {
public:
  /// `expected` are names that mark a header, beside the usual ones.
  Table(const std::filesystem::path &path, std::vector<std::string> expected);
  Table(const Table &) = delete;
  Table &operator=(const Table &) = delete;

  const std::string &name() const { return file; }
  const std::vector<std::string> &columns() const { return layout.columns; }
  bool hasHeader() const { return layout.hasHeader; }

  /// The first of `names` that is a column, as the table spells it. Throws if it is there twice.
  std::optional<std::string> find(std::span<const std::string> names) const;

  /// The column of this name. Otherwise the error lists the columns, for `flag`.
  std::string require(const std::string &name, std::string_view flag) const;

  /// For errors: "its columns are 'a' and 'b'".
  std::string describeColumns() const;

  /// The first rows that `next` has yet to give.
  const std::deque<TableRow> &sample() const { return ahead; }

  std::optional<TableRow> next();

  /// "file:line".
  std::string placeOf(const TableRow &row) const;

  /// The row's `id` or `idx` as JSON, or empty.
  std::string idOf(const TableRow &row) const;

  double fractionRead() const;

private:
  void openJson();
  std::optional<TableRow> scan();
  std::optional<TableRow> scanRecord();
  std::optional<TableRow> scanJsonLine();

  std::string file, text;
  TableLayout layout;
  std::optional<std::string> idColumn;
  std::deque<TableRow> ahead;
  /// The rows come from `records`, or else from `document`, or else from `unreadLines`.
  std::optional<RecordScanner> records;
  Json document;
  std::string_view unreadLines;
  uint64_t rowsScanned = 0;
};

} // namespace kiln
