// Tries each separator on the first records, and keeps the one that gives a header or even rows.
#include "runtime/data/TableLayout.h"

#include "runtime/data/Cells.h"

#include <algorithm>
#include <map>

namespace kiln {
namespace {

constexpr size_t sampledRecords = 200, maxTitleRecords = 20;

/// The first records of a file, as one separator cuts them.
class Reading {
public:
  Reading(std::string_view text, char separator, std::span<const std::string> names)
      : dialect{separator, separator != '\t' || !hasPlainQuotes(text.substr(0, 1 << 20))} {
    RecordScanner scanner(text, dialect);
    std::map<size_t, size_t> widths;
    while (records.size() < sampledRecords)
      if (std::optional<Record> record = scanner.next())
        ++widths[records.emplace_back(std::move(*record)).width];
      else
        break;
    for (auto [candidate, count] : widths)
      if (count >= even)
        std::tie(width, even) = std::pair(candidate, count);
    findNamedHeader(names);
  }

  /// A header with more known names wins, and then the reading with more rows of one width.
  std::pair<size_t, size_t> merit() const {
    bool isTable = dialect.separator == '\n' || width > 1 || (header && records[*header].width > 1);
    size_t evenRows = width > 1 && 2 * even > records.size() ? even : 0;
    return isTable ? std::pair(knownNames, evenRows) : std::pair<size_t, size_t>();
  }

  TableLayout layout() const {
    TableLayout found{.dialect = dialect};
    if (records.empty())
      return found;
    size_t first = header.value_or(firstFullRecord());
    found.hasHeader = header || !looksLikeData(first);
    found.leadingRecords = first + found.hasHeader;
    const std::vector<std::string> &cells = records[first].cells;
    for (size_t i = 0; i < cells.size(); ++i)
      found.columns.emplace_back(found.hasHeader ? trimmed(cells[i]) : std::to_string(i + 1));
    found.isPadded = found.hasHeader && std::ranges::any_of(cells, [](const std::string &cell) {
                       return cell.starts_with(' ') || cell.ends_with(' ');
                     });
    return found;
  }

private:
  void findNamedHeader(std::span<const std::string> names) {
    for (size_t i = 0; i < std::min(records.size(), maxTitleRecords) && !header; ++i) {
      const Record &record = records[i];
      size_t known = std::ranges::count_if(record.cells, [&](const std::string &cell) {
        return std::ranges::any_of(names, [&](auto &name) { return sameName(cell, name); });
      });
      // Below a full row, a cell that reads "text" is likelier to be data than a header.
      if (known > (i <= firstFullRecord() ? 0 : 1) && (record.width > 1 || width == 1))
        std::tie(header, knownNames) = std::pair(i, known);
    }
  }

  /// A title fills one cell, or fewer than the rows do.
  size_t firstFullRecord() const {
    for (size_t i = 0; i < std::min(records.size(), maxTitleRecords); ++i)
      if (records[i].width >= width && records[i].cells.size() >= std::min<size_t>(width, 2))
        return i;
    return 0;
  }

  /// No column is named by a number, or by one of its own values.
  bool looksLikeData(size_t first) const {
    const std::vector<std::string> &cells = records[first].cells;
    for (size_t column = 0; column < cells.size(); ++column) {
      auto repeats = [&](const Record &other) {
        return column < other.cells.size() && other.cells[column] == cells[column] &&
               other.cells != cells;
      };
      if (parseNumber(cells[column]) || std::ranges::any_of(records, repeats))
        return true;
    }
    return dialect.separator == '\n';
  }

  Dialect dialect;
  std::vector<Record> records;
  /// The commonest width, and the number of records that have it.
  size_t width = 0, even = 0;
  std::optional<size_t> header;
  size_t knownNames = 0;
};

} // namespace

TableLayout findLayout(std::string_view text, char usual, std::span<const std::string> names) {
  Reading best(text, '\n', names);
  for (char separator : {usual, '\t', ';', ',', '|'})
    if (Reading other(text, separator, names); other.merit() > best.merit())
      best = std::move(other);
  TableLayout layout = best.layout();
  if (char found = layout.dialect.separator; found == '\t' || (found == '\n' && usual == '\t'))
    layout.dialect.quoted = !hasPlainQuotes(text);
  return layout;
}

} // namespace kiln
