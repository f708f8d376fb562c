// Tries each delimiter on the first records. Deciding for or against a header needs evidence: a
// conventional column name, or a first cell whose type differs from, or matches, the cells below
// it.
#include "runtime/io/data/CsvLayout.h"

#include "runtime/base/Error.h"
#include "runtime/io/data/Cells.h"
#include "runtime/io/data/Columns.h"
#include "runtime/io/data/MediaDirectory.h"

#include <algorithm>
#include <map>

namespace kiln {
namespace {

constexpr size_t sampledRecords = 200, maxTitleRecords = 20;

/// The first records of a file, parsed with one candidate delimiter.
class CandidateLayout {
public:
  CandidateLayout(std::string_view text, char delimiter, bool quoted, const DataOptions &options)
      : dialect{delimiter, quoted}, options(&options) {
    CsvReader reader(text, dialect);
    std::map<size_t, size_t> widths;
    // Rows of empty cells count towards the bytes, but not towards the records.
    while (records.size() < sampledRecords &&
           (records.size() < 2 || text.size() - reader.bytesLeft() < (4 << 20))) {
      std::optional<Record> record = reader.next();
      if (!record)
        break;
      if (record->filled() == 0)
        continue;
      widths[record->cells.size()] += record->quotes <= Record::Bare;
      records.push_back(std::move(*record));
    }
    for (auto [candidate, count] : widths)
      if (count >= rowsAtWidth)
        std::tie(width, rowsAtWidth) = std::pair(candidate, count);
    findFirstFullRecord();
    if (options.header != false)
      findNamedHeader();
  }

  /// Ranks candidates by the number of known names in the header, then by the number of rows of
  /// equal width.
  std::pair<size_t, size_t> score() const {
    bool isTable = dialect.delimiter == Dialect::none || width > 1 ||
                   (header && records[*header].cells.size() > 1);
    size_t consistentRows = width > 1 && 2 * rowsAtWidth > records.size() ? rowsAtWidth : 0;
    return isTable ? std::pair(knownNames, consistentRows) : std::pair<size_t, size_t>();
  }

  CsvLayout layout(const std::string &file) const {
    CsvLayout found{.dialect = dialect};
    if (records.empty())
      return found;
    found.hasHeader = header || (options->header ? *options->header : inferHeader(file));
    size_t first = found.hasHeader ? header.value_or(firstFull) : firstRowWithoutHeader(file);
    for (size_t i = 0; i < first; ++i) {
      if (found.hasHeader && !options->header && isFull(records[i]) && looksLikeData(i, first + 1))
        throw badInput("{}:{}: this looks like a row of data, but the header is on line {}; move "
                       "the header to the top, or give --header true to skip what is above it",
                       file, records[i].line, records[first].line);
      found.titles.push_back(records[i]);
    }
    found.firstLine = found.hasHeader ? records[first].line + 1 : first ? records[first].line : 1;
    found.columns = found.hasHeader ? namesIn(records[first]) : numberedColumns();
    found.isPadded = found.hasHeader && std::ranges::any_of(records[first].cells, [](auto &cell) {
                       return cell.starts_with(' ') || cell.ends_with(' ');
                     });
    return found;
  }

  Dialect dialect;

private:
  /// Distinguishes a row from a title, which fills one cell or fewer cells than the rows do.
  bool isFull(const Record &record) const {
    return record.cells.size() >= width && record.filled() >= std::min<size_t>(width, 2);
  }

  void findFirstFullRecord() {
    auto top = std::span(records).first(std::min(records.size(), maxTitleRecords));
    auto full = std::ranges::find_if(top, [&](const Record &record) { return isFull(record); });
    firstFull = full == top.end() ? 0 : full - top.begin();
  }

  bool isKnownName(const std::string &cell) const {
    auto isNamed = [&](const std::string &name) {
      // A number counts as a column name only if the user says that there is a header.
      return !name.empty() && sameName(cell, name) && (options->header || !parseNumber(name));
    };
    return isConventionalColumnName(cell) || isNamed(options->labelColumn) ||
           std::ranges::any_of(options->textColumns, isNamed);
  }

  void findNamedHeader() {
    for (size_t i = 0; i < std::min(records.size(), maxTitleRecords) && !header; ++i) {
      const std::vector<std::string> &cells = records[i].cells;
      size_t known = 0;
      for (size_t column = 0; column < cells.size(); ++column)
        known += isKnownName(cells[column]) && !repeatsBelow(i, column, i + 1);
      // Below a full row, one cell that reads "text" is likelier to be data than a header.
      size_t needed = i <= firstFull || options->header ? 1 : 2;
      bool isData =
          known == 1 && !options->header && looksLikeData(i, i + 1) && !looksLikeHeader(i);
      if (known >= needed && !isData && (cells.size() > 1 || width == 1))
        std::tie(header, knownNames) = std::pair(i, known);
    }
  }

  /// Whether a cell's value occurs again in its column, from record `from` on, in a different row.
  bool repeatsBelow(size_t index, size_t column, size_t from) const {
    const std::vector<std::string> &cells = records[index].cells;
    return std::any_of(records.begin() + from, records.end(), [&](const Record &other) {
      return column < other.cells.size() && other.cells[column] == cells[column] &&
             other.cells != cells;
    });
  }

  /// Whether most values of a column, from record `from` on, are numbers.
  bool isNumeric(size_t column, size_t from) const {
    int balance = 0;
    for (const Record &record : std::span(records).subspan(from))
      if (column < record.cells.size() && !isBlank(record.cells[column]))
        balance += parseNumber(record.cells[column]) ? 1 : -1;
    return balance > 0;
  }

  /// Whether a record has a value that resembles those from record `from` on.
  bool looksLikeData(size_t index, size_t from) const {
    const std::vector<std::string> &cells = records[index].cells;
    for (size_t column = 0; column < cells.size(); ++column) {
      const std::string &cell = cells[column];
      if (parseNumber(cell) ? from == records.size() || isNumeric(column, from)
                            : !isBlank(cell) && repeatsBelow(index, column, from))
        return true;
      if (isMediaFile(cell))
        return true;
    }
    return false;
  }

  /// Whether a record has a word above a numeric column, or has pandas' default names 0, 1, 2.
  bool looksLikeHeader(size_t index) const {
    const std::vector<std::string> &cells = records[index].cells;
    // pandas leaves the name of its index empty.
    size_t skipped = cells.front().empty() ? 1 : 0;
    bool counts = true;
    for (size_t column = 0; column < cells.size(); ++column) {
      if (!parseNumber(cells[column]) && (column == 0 || !isBlank(cells[column])) &&
          isNumeric(column, index + 1))
        return true;
      counts &= column < skipped || cells[column] == std::to_string(column - skipped);
    }
    return counts;
  }

  bool inferHeader(const std::string &file) const {
    bool isHeader = looksLikeHeader(firstFull);
    if (isHeader != looksLikeData(firstFull, firstFull + 1))
      return isHeader;
    throw badInput("{}:{}: cannot tell whether this line ({}) is a header or data; give --header "
                   "true or --header false",
                   file, records[firstFull].line, quoteNames(records[firstFull].cells));
  }

  /// Without a header, a short line counts as a title only if an empty line follows it.
  size_t firstRowWithoutHeader(const std::string &file) const {
    if (firstFull == 0)
      return 0;
    auto followsGap = [&](size_t index) {
      const Record &above = records[index - 1];
      uint64_t end = above.line + 1;
      for (const std::string &cell : above.cells)
        end += std::ranges::count(cell, '\n');
      return records[index].line > end;
    };
    bool isSetApart =
        followsGap(firstFull) && (firstFull + 1 == records.size() || !followsGap(firstFull + 1));
    if (isSetApart || (firstFull == 1 && records[0].cells[0].starts_with("sep=")))
      return firstFull;
    if (!options->header)
      throw badInput(
          "{}:{}: this line has fewer cells than the rows below, and there is no header; "
          "give --header false if it is a row, or put an empty line after a title",
          file, records[0].line);
    return 0;
  }

  static std::vector<std::string> namesIn(const Record &record) {
    std::vector<std::string> names;
    for (const std::string &cell : std::span(record.cells).first(record.filled()))
      names.emplace_back(trimmed(cell));
    return names;
  }

  std::vector<std::string> numberedColumns() const {
    std::vector<std::string> names;
    for (const Record &record : records)
      while (record.cells.size() <= width && names.size() < record.filled())
        names.push_back(std::to_string(names.size() + 1));
    return names;
  }

  const DataOptions *options;
  std::vector<Record> records;
  /// The commonest number of cells, and the number of records that have it.
  size_t width = 0, rowsAtWidth = 0;
  size_t firstFull = 0;
  std::optional<size_t> header;
  size_t knownNames = 0;
};

} // namespace

CsvLayout sniffCsvLayout(std::string_view text, const std::string &file, char usual,
                         const DataOptions &options) {
  bool quotesTabs = !hasPlainQuotes(text);
  auto read = [&](char delimiter) {
    bool isTsv = delimiter == '\t' || (delimiter == Dialect::none && usual == '\t');
    return CandidateLayout(text, delimiter, !isTsv || quotesTabs, options);
  };
  if (options.delimiter)
    return read(*options.delimiter).layout(file);

  CandidateLayout best = read(Dialect::none);
  std::optional<char> tiedDelimiter;
  // Texts rarely contain tabs, so a tab wins a tie unless the file's extension suggests otherwise.
  for (char delimiter : {'\t', ',', ';', '|'}) {
    CandidateLayout other = read(delimiter);
    if (other.score() > best.score()) {
      best = std::move(other);
      tiedDelimiter.reset();
    } else if (other.score() == best.score() && best.score().second > 0 &&
               (best.dialect.delimiter != '\t' || usual != '\t')) {
      tiedDelimiter = delimiter;
    }
  }
  if (tiedDelimiter)
    throw badInput(
        "'{}' splits into rows of equal width at {} and at {}; choose one with --delimiter", file,
        describeDelimiter(best.dialect.delimiter), describeDelimiter(*tiedDelimiter));
  return best.layout(file);
}

} // namespace kiln
