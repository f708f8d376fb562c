// Each record is parsed separately, so that a stray quote corrupts only its own line.
#include "runtime/io/data/CsvReader.h"

#include "runtime/io/data/Cells.h"
#include "runtime/io/data/LineReader.h"

#include <csv.h>

#include <algorithm>
#include <memory>
#include <ranges>

namespace kiln {
namespace {

constexpr unsigned char strictCsv = CSV_STRICT | CSV_REPALL_NL;

struct ParsedRecord {
  Record record;
  size_t bytes = 0;
  bool isComplete = false;
};

/// Parses the first record of `text`. With `dropsSpaces`, spaces around a cell and its quotes are
/// ignored.
ParsedRecord parseRecord(std::string_view text, Dialect dialect, bool dropsSpaces) {
  csv_parser parser{};
  csv_init(&parser, strictCsv);
  std::unique_ptr<csv_parser, decltype(&csv_free)> owner(&parser, csv_free);
  csv_set_delim(&parser, dialect.delimiter);
  csv_set_quote(&parser, dialect.quoted ? '"' : Dialect::none);
  csv_set_blk_size(&parser, 1 << 16);
  int (*isSpace)(unsigned char) = [](unsigned char letter) -> int { return letter == ' '; };
  csv_set_space_func(&parser, dropsSpaces ? isSpace : [](unsigned char) { return 0; });

  ParsedRecord parsed;
  auto feed = [&](size_t end) {
    auto onCell = [](void *data, size_t size, void *result) {
      std::vector<std::string> &cells = static_cast<ParsedRecord *>(result)->record.cells;
      if (cells.size() <= maxColumns)
        cells.emplace_back(static_cast<const char *>(data), size);
    };
    auto onEnd = [](int, void *result) { static_cast<ParsedRecord *>(result)->isComplete = true; };
    parsed.bytes +=
        csv_parse(&parser, &text[parsed.bytes], end - parsed.bytes, onCell, onEnd, &parsed);
    return parsed.bytes == end;
  };
  for (size_t lines = 0; !parsed.isComplete; ++lines) {
    // Only a quote can end a quoted cell, so the lines before the next one are fed at once.
    size_t from = parser.quoted ? text.find('"', parsed.bytes) : parsed.bytes;
    size_t end = text.find('\n', from) + 1;
    if (end == 0 || end > maxLineBytes) {
      parsed.record.quotes = Record::Open;
      break;
    }
    while (!feed(end)) {
      if (csv_error(&parser) != CSV_EPARSE)
        throw std::bad_alloc();
      if (parser.quoted) {
        parsed.record.quotes = lines == 0 ? Record::ClosedEarly : Record::Open;
        return parsed;
      }
      parsed.record.quotes = Record::Bare;
      csv_set_opts(&parser, strictCsv & ~CSV_STRICT);
      feed(parsed.bytes + 1);
      csv_set_opts(&parser, strictCsv);
    }
  }
  return parsed;
}

} // namespace

std::string describeDelimiter(char delimiter) {
  return delimiter == '\t' ? "a tab" : std::string{'\'', delimiter, '\''};
}

size_t Record::filled() const {
  return cells.rend() - std::ranges::find_if_not(cells.rbegin(), cells.rend(), isBlank);
}

std::optional<Record> CsvReader::next() {
  for (; rest.starts_with('\n'); ++line)
    rest.remove_prefix(1);
  if (rest.empty())
    return std::nullopt;
  if (size_t length = rest.find('\n'); length >= maxLineBytes) {
    rest.remove_prefix(length + 1);
    return Record{.line = line++, .tooLong = true};
  }

  ParsedRecord parsed = parseRecord(rest, dialect, /*dropsSpaces=*/false);
  if (Record::Quotes quotes = parsed.record.quotes; quotes != Record::Regular) {
    if (ParsedRecord padded = parseRecord(rest, dialect, /*dropsSpaces=*/true);
        padded.record.quotes == Record::Regular) {
      parsed = std::move(padded);
    } else if (!parsed.isComplete) {
      parsed = parseRecord(rest, {dialect.delimiter, /*quoted=*/false}, /*dropsSpaces=*/false);
      parsed.record.quotes = quotes;
    }
  }
  parsed.record.line = line;
  parsed.record.isLoneEmptyCell = rest.starts_with("\"\"\n");
  line += std::ranges::count(rest.substr(0, parsed.bytes), '\n');
  rest.remove_prefix(parsed.bytes);
  return std::move(parsed.record);
}

/// Whether a multi-line record could equally be read as one full record per line.
static bool joinsRows(std::string_view lines, const Record &record) {
  for (auto line : std::views::split(lines.substr(0, lines.size() - 1), '\n'))
    if (std::ranges::count(line, '\t') + 1 != std::ssize(record.cells))
      return false;
  return lines.find('\n') + 1 < lines.size() && record.cells.size() > 1;
}

/// Whether the last cell of the first of `lines` looks like a label: it is a number, or another
/// line of `text` ends in the same cell.
static bool endsInLabel(std::string_view lines, std::string_view text) {
  std::string_view line = lines.substr(0, lines.find('\n') + 1);
  std::string_view ending = line.substr(line.rfind('\t'));
  return parseNumber(ending.substr(1, ending.size() - 2)) ||
         text.find(ending) != text.rfind(ending);
}

bool hasPlainQuotes(std::string_view text) {
  // Two stray quotes can look like one quoted cell. These are signs of real quoting by a CSV
  // writer: the file's first cell is quoted; a quote is doubled; or a tab or line feed is quoted,
  // and reading it literally would give incomplete rows or a row without its label.
  const std::string_view whole = text;
  bool mayBeStray = false, isFromWriter = text.starts_with('"');
  for (size_t quote = 0; (quote = text.find('"')) != std::string_view::npos;) {
    text.remove_prefix(text.rfind('\n', quote) + 1);
    CsvReader reader(text, {'\t'});
    Record record = *reader.next();
    if (record.quotes != Record::Regular)
      return true;
    size_t bytes = text.size() - reader.bytesLeft();
    std::string_view lines = text.substr(0, bytes);
    bool isJoined = joinsRows(lines, record);
    if (isJoined && !mayBeStray) // Only once, because it searches the whole file.
      isFromWriter |= !endsInLabel(lines, whole) &&
                      endsInLabel(lines.substr(lines.rfind('\n', bytes - 2) + 1), whole);
    mayBeStray |= isJoined;
    for (const std::string &cell : record.cells)
      isFromWriter |= cell.find_first_of(isJoined ? "\"" : "\"\t\n") != std::string::npos;
    text.remove_prefix(bytes);
  }
  return mayBeStray && !isFromWriter;
}

} // namespace kiln
