// Detects the format from a file's name and first line, and samples the first rows.
#include "runtime/io/data/Table.h"

#include "runtime/base/Error.h"
#include "runtime/io/data/Cells.h"
#include "runtime/io/data/Row.h"

#include <fmt/ranges.h>

#include <algorithm>

namespace kiln {

const Json &TableRow::at(const std::string &column) const {
  static const Json absent;
  if (!error.empty())
    throw badInput("{}", error);
  if (auto found = cells.find(column); found != cells.end())
    return *found;
  for (auto cell = cells.begin(); cell != cells.end(); ++cell)
    if (sameName(cell.key(), column))
      return *cell;
  return absent;
}

FileFormat formatOf(const DataSource &source) {
  return isColumnar(source) ? FileFormat::Columnar : formatOfName(source.file);
}

bool holdsJson(const DataSource &source, LineReader &text) {
  FileFormat format = formatOfName(source.file);
  if (isJson(format))
    return true;
  if (source.options.delimiter || source.options.header)
    return false;
  std::string_view line = trimmed(text.peekLine());
  if (isTable(format) || format == FileFormat::PlainText)
    return isJsonObject(line);
  if (line.starts_with('['))
    return line.size() == 1 || trimmed(line.substr(1)).starts_with('{');
  // A sentence may start with a brace, as in "{laughs} that was great".
  bool isProse = line.find_first_of("\"':") > line.find('}') && !line.ends_with('}');
  return line.starts_with('{') && !isProse;
}

static std::unique_ptr<TableFormat> openText(const DataSource &source, LineReader text) {
  if (holdsJson(source, text))
    return openJson(std::move(text));
  char delimiter = formatOfName(source.file) == FileFormat::Csv ? ',' : '\t';
  return openCsv(std::move(text), delimiter, source.options);
}

static std::unique_ptr<TableFormat> openInMemory(const DataSource &source, LineReader text) {
  // A pipe's size is known only after it has been read.
  text.isRegularFile() ? text.requireFitsInMemory() : void(text.peekAll());
  return openText(source, std::move(text));
}

static std::unique_ptr<TableFormat> openBinary(const DataSource &source, FileFormat format,
                                               bool inMemory) {
  if (format == FileFormat::Columnar)
    return openColumnar(source, inMemory);
  throw failure("the format of '{}' has no reader", source.file.string());
}

static Table &&requireRows(Table &&table) {
  if (table.sample().empty())
    throw badInput("'{}' holds no row of data", table.name());
  if (const TableRow &first = table.sample().front();
      table.columns().names().empty() && !first.error.empty())
    throw badInput("{}: {}", table.placeOf(first.line), first.error);
  return std::move(table);
}

Table::Table(const DataSource &source) : Table(source, formatOf(source)) {}

Table::Table(const DataSource &source, FileFormat fileFormat)
    : Table(isText(fileFormat)
                ? Table(source, LineReader(source.file, source.options.encoding))
                : requireRows(
                      {source.file, openBinary(source, fileFormat, /*inMemory=*/true), true})) {}

Table::Table(const DataSource &source, LineReader text)
    : Table(requireRows({source.file, openInMemory(source, std::move(text)), true})) {}

Table Table::openInput(const DataSource &source, const std::string &lineField) {
  FileFormat format = formatOf(source);
  if (!isText(format))
    return {source.file, openBinary(source, format, /*inMemory=*/false), true};
  LineReader text(source.file, source.options.encoding);
  std::string name = text.name();
  const DataOptions &options = source.options;
  bool isFile = text.isRegularFile(), isJson = holdsJson(source, text);
  // A JSON document must be read to its end, which a pipe between two programs may never reach.
  bool mayBeDocument = isJson && isFile && format != FileFormat::JsonLines;
  bool namesColumns = isFile && !options.textColumns.empty();
  if (mayBeDocument ||
      (!isJson && (isTable(format) || options.delimiter || options.header || namesColumns)))
    return {name, openText(source, std::move(text)), true};
  if (isJson || lineField.empty() || !options.textColumns.empty())
    return {name, openJsonLines(std::move(text)), isFile};
  return {name, openPlainLines(std::move(text), lineField), false};
}

Table::Table(std::string name, std::unique_ptr<TableFormat> opened, bool takesSample)
    : file(std::move(name)), format(std::move(opened)), sampledColumns("'" + file + "'") {
  constexpr size_t sampledRows = 100;
  while (takesSample && lookahead.size() < sampledRows) {
    std::optional<TableRow> row = format->next(/*wait=*/true);
    if (!row)
      break;
    for (auto cell = row->cells.begin(); !hasFixedColumns() && cell != row->cells.end(); ++cell)
      sampledColumns.merge(cell.key());
    lookahead.push_back(std::move(*row));
  }
  idColumn = columns().find({"id", "idx"});
}

std::vector<std::string> Table::classNamesOf(const std::string &column) const {
  auto found = format->classNames.find(column);
  return found == format->classNames.end() ? std::vector<std::string>() : found->second;
}

void Table::useAll() { std::ranges::for_each(std::exchange(format->notes, {}), inform); }

void Table::use(std::span<const std::pair<std::string, std::string>> roles) {
  useAll();
  std::vector<std::string> uses, used, unused;
  for (const auto &[role, column] : roles) {
    uses.push_back(fmt::format("{} is column '{}'", role, column));
    used.push_back(column);
  }
  if (idColumn)
    used.push_back(*idColumn);
  std::ranges::copy_if(columns().names(), std::back_inserter(unused), [&](const auto &column) {
    return !column.empty() && std::ranges::count(used, column) == 0;
  });
  inform(fmt::format("'{}'{}: {}{}{}", file, columns().areNamed() ? "" : " has no header",
                     fmt::join(uses, ", "),
                     unused.empty() ? "" : "; not used: ", quoteNames(unused)));
  if (format->restartWithColumns(used))
    lookahead.clear();
}

void Table::useFields(std::vector<std::pair<std::string, std::string>> fields) {
  for (auto &[field, column] : fields)
    field = fmt::format("`{}`", field);
  use(fields);
}

std::optional<TableRow> Table::next(bool wait) {
  if (lookahead.empty())
    return format->next(wait);
  TableRow row = std::move(lookahead.front());
  lookahead.pop_front();
  return row;
}

std::string Table::placeOf(uint64_t line) const {
  return format->arrayName ? fmt::format("{}: {}[{}]", file, *format->arrayName, line - 1)
                           : fmt::format("{}:{}", file, line);
}

std::string Table::idOf(const TableRow &row) const {
  if (!idColumn || !row.cells.contains(*idColumn))
    return "";
  return idJson(row.cells[*idColumn]);
}

} // namespace kiln
