// The text formats of tables: CSV and TSV, JSON, JSON Lines and plain lines.
#include "runtime/base/Error.h"
#include "runtime/io/data/Cells.h"
#include "runtime/io/data/CsvLayout.h"
#include "runtime/io/data/Row.h"
#include "runtime/io/data/Table.h"

#include <fmt/ranges.h>

namespace kiln {
namespace {

TableRow rowOrError(uint64_t line, const std::function<Json()> &read) {
  try {
    return {line, read()};
  } catch (const Error &error) {
    return {line, {}, error.what()};
  }
}

class CsvTable final : public TableFormat {
public:
  CsvTable(LineReader source, char usual, const DataOptions &options)
      : file(std::move(source)), text(file.peekAll()),
        layout(sniffCsvLayout(text, file.name(), usual, options)), reader(text, layout.dialect) {
    if (layout.columns.size() > maxColumns)
      throw badInput("'{}' has more than the limit of {} columns", file.name(), maxColumns);
    columns.emplace(fmt::format("'{}'", file.name()), layout.columns, layout.hasHeader);
    for (const Record &title : layout.titles)
      notes.push_back(fmt::format("{}:{}: skipped the title {}", file.name(), title.line,
                                  quoteNames(std::span(title.cells).first(title.filled()))));
  }

  std::optional<TableRow> next(bool) override {
    std::optional<Record> record;
    do
      record = reader.next();
    while (record && !isRow(*record));
    if (!record)
      return std::nullopt;
    // With one column, any line is a valid row, so there is no way to find where the next row
    // starts.
    if (record->quotes == Record::Open && layout.columns.size() == 1)
      throw badInput("{}:{}: a cell opens a quote that never closes; is the file truncated?",
                     file.name(), record->line);
    return rowOrError(record->line, [&] { return cellsOf(*record); });
  }

  std::optional<double> fractionRead() const override {
    return 1 - static_cast<double>(reader.bytesLeft()) / static_cast<double>(text.size());
  }

private:
  bool isRow(const Record &record) const {
    auto filled = std::span(record.cells).first(record.filled());
    if (record.tooLong)
      return true;
    if (record.line < layout.firstLine)
      return false;
    if (layout.columns.size() == 1)
      return !filled.empty() || record.isLoneEmptyCell;
    bool repeatsHeader = layout.hasHeader && std::ranges::equal(filled, layout.columns, sameName);
    return !filled.empty() && !repeatsHeader;
  }

  Json cellsOf(Record &record) const {
    const std::vector<std::string> &names = layout.columns;
    if (record.tooLong)
      throw lineTooLong();
    if (record.quotes > Record::Bare && names.size() > 1)
      throw badInput("a cell opens a quote that does not close at its end; write a quote inside a "
                     "quoted cell twice");
    if (record.filled() > names.size())
      throw badInput("the row has {} cells, but the table has {} columns; put quotes around a text "
                     "that holds {}, or give another --delimiter",
                     record.filled(), names.size(), describeDelimiter(layout.dialect.delimiter));
    Json cells = Json::object();
    for (size_t i = 0; i < std::min(record.cells.size(), names.size()); ++i)
      cells[names[i]] =
          layout.isPadded ? std::string(trimmed(record.cells[i])) : std::move(record.cells[i]);
    return cells;
  }

  LineReader file;
  std::string_view text;
  CsvLayout layout;
  CsvReader reader;
};

class LineTable final : public TableFormat {
public:
  LineTable(LineReader text, std::function<Json(const Line &)> parse)
      : text(std::move(text)), parse(std::move(parse)) {}

  std::optional<TableRow> next(bool wait) override {
    std::optional<Line> line = text.next(wait);
    if (!line)
      return std::nullopt;
    return rowOrError(line->number, [&] { return parse(*line); });
  }

  std::optional<double> fractionRead() const override { return text.fractionRead(); }

private:
  LineReader text;
  std::function<Json(const Line &)> parse;
};

class JsonArrayTable final : public TableFormat {
public:
  /// `rows` are views of `file`'s text.
  JsonArrayTable(std::unique_ptr<LineReader> file, std::vector<std::string_view> rows,
                 std::string name)
      : file(std::move(file)), rows(std::move(rows)) {
    arrayName = std::move(name);
  }

  std::optional<TableRow> next(bool) override {
    if (nextIndex == rows.size())
      return std::nullopt;
    std::string_view row = rows[nextIndex++];
    return rowOrError(nextIndex, [&] { return parseRow(row); });
  }

  std::optional<double> fractionRead() const override {
    return static_cast<double>(nextIndex) / static_cast<double>(rows.size());
  }

private:
  std::unique_ptr<LineReader> file;
  std::vector<std::string_view> rows;
  size_t nextIndex = 0;
};

/// The value of an object's member `"data": [{...}, ...]`, if it has one.
std::optional<std::string_view> findDataArray(std::span<const std::string_view> members) {
  for (std::string_view member : members) {
    std::string_view value = trimmed(member.substr(member.find(':') + 1));
    if (member.starts_with(R"("data")") && value.starts_with('[') &&
        trimmed(value.substr(1)).find_first_of("{]") == 0)
      return value;
  }
  return std::nullopt;
}

/// By default, pandas' `to_json` writes a table as one object of columns.
void rejectColumnOrientedJson(std::string_view object, const std::string &file) {
  Json value = parseJson(object, file);
  if (!value.empty() && (std::ranges::all_of(value, &Json::is_object) ||
                         (value.contains("columns") && value.contains("data"))))
    throw badInput("'{}' holds one object of columns; save it as rows, as pandas does with "
                   "orient=\"records\"",
                   file);
}

} // namespace

std::unique_ptr<TableFormat> openCsv(LineReader text, char usual, const DataOptions &options) {
  return std::make_unique<CsvTable>(std::move(text), usual, options);
}

std::unique_ptr<TableFormat> openJsonLines(LineReader text) {
  return std::make_unique<LineTable>(std::move(text), parseLine);
}

std::unique_ptr<TableFormat> openJson(LineReader text) {
  std::string_view first = text.peekLine();
  std::optional<std::vector<std::string_view>> parts = splitJson(first);
  bool isWholeLine = parts && first.starts_with('{') && !findDataArray(*parts);
  if (isWholeLine && Json::accept(first))
    rejectColumnOrientedJson(first, text.name());
  if (first.empty() || isWholeLine)
    return openJsonLines(std::move(text));

  auto file = std::make_unique<LineReader>(std::move(text));
  std::string_view whole = file->peekAll(), document = trimmed(whole);
  parts = splitJson(document);
  if (!parts) {
    // JSON Lines may start with a bad line. For anything else, let the parser report the error.
    size_t lastLine = document.rfind('\n') + 1;
    if (lastLine == 0 || !isJsonObject(document.substr(lastLine)))
      parseJson(whole, file->name());
    return openJsonLines(std::move(*file));
  }
  if (document.starts_with('['))
    return std::make_unique<JsonArrayTable>(std::move(file), std::move(*parts), "");
  if (std::optional<std::string_view> array = findDataArray(*parts))
    if (std::optional<std::vector<std::string_view>> rows = splitJson(*array))
      return std::make_unique<JsonArrayTable>(std::move(file), std::move(*rows), "data");
  rejectColumnOrientedJson(whole, file->name());
  return std::make_unique<JsonArrayTable>(std::move(file), std::vector{document}, "");
}

std::unique_ptr<TableFormat> openPlainLines(LineReader text, std::string field) {
  std::string name = text.name();
  auto table = std::make_unique<LineTable>(std::move(text), [field](const Line &line) -> Json {
    if (line.tooLong)
      throw lineTooLong();
    if (isJsonObject(line.text))
      throw badInput("the line is a JSON object, but the first line is not, so the input was taken "
                     "for plain text; remove or fix the first line");
    return {{field, textOfCell(line.text, field)}};
  });
  table->notes = {fmt::format("{} is not JSON Lines, so each line is one `{}`", name, field)};
  return table;
}

} // namespace kiln
