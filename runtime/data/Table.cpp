// Tells the kinds of table apart, and names the cells of each row.
#include "runtime/data/Table.h"

#include "runtime/base/Error.h"
#include "runtime/data/Cells.h"
#include "runtime/data/DataFile.h"
#include "runtime/data/Row.h"

#include <algorithm>

namespace kiln {

const Json &TableRow::at(const std::string &column) const {
  static const Json absent;
  if (!fault.empty())
    throw badInput("{}", fault);
  if (auto found = cells.find(column); found != cells.end())
    return *found;
  for (auto cell = cells.begin(); cell != cells.end(); ++cell)
    if (sameName(cell.key(), column))
      return *cell;
  return absent;
}

Table::Table(const std::filesystem::path &path, std::vector<std::string> expected)
    : file(path.string()), text(readDataFile(path)) {
  std::string extension = extensionOf(path);
  std::string_view start = trimmed(text).substr(0, 1);
  bool isDelimited = extension == ".csv" || extension == ".tsv";
  if (isJsonName(path) || (!isDelimited && start == "[") || trimmed(text).starts_with("{\"")) {
    openJson();
  } else {
    expected.insert(expected.end(),
                    {"text", "sentence", "sentence1", "sentence2", "label", "labels", "id", "idx"});
    layout = findLayout(text, extension == ".csv" ? ',' : '\t', expected);
    records.emplace(text, layout.dialect);
    for (size_t i = 0; i < layout.leadingRecords; ++i)
      records->next();
  }
  constexpr size_t sampledRows = 100;
  while (ahead.size() < sampledRows)
    if (std::optional<TableRow> row = scan())
      ahead.push_back(std::move(*row));
    else
      break;
  if (ahead.empty())
    throw badInput("'{}' holds no row of data", file);
  for (const TableRow &row : ahead)
    for (auto cell = row.cells.begin(); !records && cell != row.cells.end(); ++cell)
      if (std::ranges::none_of(columns(), [&](auto &name) { return sameName(name, cell.key()); }))
        layout.columns.push_back(cell.key());
  if (columns().empty() && !ahead.front().fault.empty())
    throw badInput("{}: {}", placeOf(ahead.front()), ahead.front().fault);
  idColumn = find({{"id", "idx"}});
}

void Table::openJson() {
  if (isJsonLines(text) || isBlank(text)) {
    unreadLines = text;
    return;
  }
  document = parseJson(text, file);
  if (document.is_object() && document.contains("data") && document["data"].is_array())
    document = Json(std::move(document["data"]));
  else if (!document.is_array())
    document = Json::array({std::move(document)});
}

std::optional<TableRow> Table::scanRecord() {
  std::optional<Record> record;
  auto repeatsHeader = [&] {
    return hasHeader() && columns().size() > 1 &&
           std::ranges::equal(record->cells, columns(), sameName);
  };
  do
    record = records->next();
  while (record && repeatsHeader());
  if (!record)
    return std::nullopt;

  TableRow row{record->line, Json::object()};
  if (char separator = layout.dialect.separator; record->cells.size() > columns().size())
    row.fault = fmt::format("the row has {} cells, but the table has {} columns; put quotes around "
                            "a text that holds {}",
                            record->cells.size(), columns().size(),
                            separator == '\t' ? "a tab" : fmt::format("'{}'", separator));
  if (record->hasOpenQuote && columns().size() > 1)
    row.fault =
        "a cell opens a quote that does not close at its end; write a quote inside a quoted "
        "cell twice";
  for (size_t i = 0; i < std::min(record->width, columns().size()); ++i) {
    std::string_view cell = i < record->cells.size() ? record->cells[i] : std::string_view();
    row.cells[columns()[i]] = layout.isPadded ? trimmed(cell) : cell;
  }
  return row;
}

std::optional<TableRow> Table::scanJsonLine() {
  while (!unreadLines.empty()) {
    std::string_view line = unreadLines.substr(0, unreadLines.find('\n'));
    unreadLines.remove_prefix(std::min(line.size() + 1, unreadLines.size()));
    TableRow row{++rowsScanned};
    if (isBlank(line))
      continue;
    try {
      row.cells = parseRow({row.line, std::string(line), line.size() > maxLineBytes});
    } catch (const Error &error) {
      row.fault = error.what();
    }
    return row;
  }
  return std::nullopt;
}

std::optional<TableRow> Table::scan() {
  if (records)
    return scanRecord();
  if (document.is_null())
    return scanJsonLine();
  if (rowsScanned == document.size())
    return std::nullopt;
  Json &entry = document[rowsScanned++];
  if (entry.is_object())
    return TableRow{rowsScanned, std::move(entry)};
  return TableRow{
      rowsScanned, {}, fmt::format("expected a JSON object, found {}", entry.type_name())};
}

std::optional<TableRow> Table::next() {
  if (ahead.empty())
    return scan();
  TableRow row = std::move(ahead.front());
  ahead.pop_front();
  return row;
}

std::optional<std::string> Table::find(std::span<const std::string> names) const {
  for (const std::string &name : names) {
    if (std::ranges::count(columns(), name) == 1)
      return name;
    auto matches = [&](const std::string &column) { return sameName(column, name); };
    if (std::ranges::count_if(columns(), matches) > 1)
      throw badInput("'{}' has several columns named '{}'; rename all but one", file, name);
    if (auto found = std::ranges::find_if(columns(), matches); found != columns().end())
      return *found;
  }
  return std::nullopt;
}

std::string Table::require(const std::string &name, std::string_view flag) const {
  if (std::optional<std::string> column = find({&name, 1}))
    return *column;
  throw badInput("'{}' has no column '{}', which {} names; {}", file, name, flag,
                 describeColumns());
}

std::string Table::describeColumns() const {
  constexpr size_t shown = 30;
  std::string list;
  for (size_t i = 0; i < std::min(columns().size(), shown); ++i)
    list += fmt::format("{}'{:.60}'", i ? ", " : "", columns()[i]);
  return fmt::format("{}its columns are {}{}", hasHeader() ? "" : "it has no header, so ", list,
                     columns().size() > shown ? " and more" : "");
}

std::string Table::placeOf(const TableRow &row) const {
  return document.is_null() ? fmt::format("{}:{}", file, row.line)
                            : fmt::format("{}: [{}]", file, row.line - 1);
}

std::string Table::idOf(const TableRow &row) const {
  if (!idColumn || !row.cells.contains(*idColumn))
    return "";
  return row.cells[*idColumn].dump(-1, ' ', false, Json::error_handler_t::replace);
}

double Table::fractionRead() const {
  if (!document.is_null())
    return static_cast<double>(rowsScanned) / static_cast<double>(document.size());
  size_t left = records ? records->bytesLeft() : unreadLines.size();
  return 1 - static_cast<double>(left) / static_cast<double>(text.size());
}

} // namespace kiln
