// RFC 4180, with any separator, spaces around quotes, and recovery from a quote that is left open.
#include "runtime/data/Records.h"

#include "runtime/data/DataFile.h"

#include <algorithm>

namespace kiln {

/// Nothing, and no move, unless the closing quote ends the cell.
std::optional<std::string> RecordScanner::takeQuotedCell() {
  std::string cell;
  size_t position = rest.find('"') + 1;
  for (;; cell += rest[position++]) {
    size_t quote = rest.find('"', position);
    if (quote == std::string_view::npos)
      return std::nullopt;
    cell += rest.substr(position, quote - position);
    position = quote + 1;
    if (!rest.substr(position).starts_with('"'))
      break;
  }
  position = std::min(rest.find_first_not_of(' ', position), rest.size());
  if (position < rest.size() && rest[position] != dialect.separator && rest[position] != '\n')
    return std::nullopt;
  // Two stray quotes in a TSV file would swallow the cells between them.
  if (dialect.separator == '\t' && cell.find('\t') != std::string::npos &&
      cell.find('\n') != std::string::npos)
    return std::nullopt;
  line += std::ranges::count(cell, '\n');
  rest.remove_prefix(position);
  return cell;
}

std::string RecordScanner::takeCell(Record &record) {
  if (size_t first = rest.find_first_not_of(' ');
      dialect.quoted && first != std::string_view::npos && rest[first] == '"') {
    if (std::optional<std::string> cell = takeQuotedCell())
      return std::move(*cell);
    record.hasOpenQuote = true;
  }
  auto end =
      std::ranges::find_if(rest, [&](char c) { return c == dialect.separator || c == '\n'; });
  std::string cell(rest.begin(), end);
  record.hasBareQuote |= cell.find('"') != std::string::npos;
  rest.remove_prefix(cell.size());
  return cell;
}

std::optional<Record> RecordScanner::next() {
  while (!rest.empty()) {
    Record record{.line = line};
    for (bool more = true; more;) {
      record.cells.push_back(takeCell(record));
      more = !rest.empty() && rest.front() != '\n';
      rest.remove_prefix(rest.empty() ? 0 : 1);
    }
    ++line;
    record.width = record.cells.size();
    while (!record.cells.empty() && isBlank(record.cells.back()))
      record.cells.pop_back();
    if (!record.cells.empty())
      return record;
  }
  return std::nullopt;
}

bool hasPlainQuotes(std::string_view tabSeparated) {
  if (tabSeparated.find('"') == std::string_view::npos)
    return false;
  RecordScanner scanner(tabSeparated, {'\t'});
  while (std::optional<Record> record = scanner.next())
    if (record->hasBareQuote)
      return true;
  return false;
}

} // namespace kiln
