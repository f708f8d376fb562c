// CoNLL variants differ in their columns, so the columns are inferred from the first lines.
#include "runtime/io/data/Conll.h"

#include "runtime/base/Error.h"
#include "runtime/io/data/Cells.h"
#include "runtime/io/data/Columns.h"
#include "runtime/io/data/Labels.h"
#include "runtime/io/data/Row.h"

#include <algorithm>
#include <set>

namespace kiln {
namespace {

using Fields = std::vector<std::string_view>;

/// Matches the tags of the IOB1, IOB2, IOBES and BILOU schemes.
bool isSpanTag(std::string_view tag) {
  return tag == "O" || (tag.size() > 2 && tag.find_first_of("BIESLU") == 0 && tag[1] == '-');
}

/// Samples the first lines. It keeps those with the most common number of fields, except possible
/// comments.
class ConllSample {
public:
  ConllSample(std::string_view text, std::optional<char> delimiter) {
    constexpr size_t sampledBytes = 256 << 10;
    std::map<size_t, std::vector<Fields>> byWidth;
    for (size_t start = 0, end = 0; (end = text.find('\n', start)) < sampledBytes; start = end + 1)
      if (Fields fields = splitFields(text.substr(start, end - start), delimiter);
          !fields.empty() && !fields[0].starts_with('#') && fields[0] != "-DOCSTART-") {
        if (lines++ == 0)
          first = fields;
        byWidth[fields.size()].push_back(std::move(fields));
      }
    for (auto &[count, group] : byWidth)
      if (group.size() >= rows.size())
        std::tie(width, rows) = std::pair(count, std::move(group));
  }

  bool mostly(size_t column, bool (*holds)(std::string_view)) const {
    return 2 * countIn(column, holds) > rows.size();
  }

  size_t countIn(size_t column, const std::function<bool(std::string_view)> &holds) const {
    return std::ranges::count_if(rows, [&](const Fields &row) { return holds(row[column]); });
  }

  /// Whether the first column numbers the words of each sentence.
  bool isNumbered() const {
    size_t counting = 0;
    for (size_t i = 0; i < rows.size(); ++i) {
      std::optional<double> number = parseNumber(rows[i][0]);
      counting += number && (number <= 1 || (i > 0 && parseNumber(rows[i - 1][0]) == *number - 1));
    }
    return width > 1 && 2 * counting > rows.size();
  }

  Fields first;
  std::vector<Fields> rows;
  size_t lines = 0, width = 0;
};

class ConllReader {
public:
  ConllReader(LineReader text, const DataOptions &options, bool labelled, BadExamples &bad)
      : file(std::move(text)), options(options), labelled(labelled), bad(bad) {
    ConllSample sample(file.peekAll(), options.delimiter);
    width = sample.width;
    hasHeader = options.header ? *options.header : inferHeader(sample);
    std::vector<std::string> names(hasHeader ? sample.first.size() : width);
    for (size_t column = 0; column < names.size(); ++column)
      names[column] = hasHeader ? std::string(sample.first[column]) : std::to_string(column + 1);
    if (hasHeader && !sample.rows.empty() && sample.first.size() == width)
      sample.rows.erase(sample.rows.begin());
    Columns columns("'" + file.name() + "'", names, hasHeader);

    isNumbered = sample.isNumbered() && (width > 2 || !labelled);
    wordColumn = options.textColumns.empty()
                     ? findColumn(columns, columns.find({"word", "token", "words", "tokens"}))
                           .value_or(isNumbered ? 1 : 0)
                     : requireColumn(columns, options.textColumns.front(), "--text_column_names");
    if (labelled)
      tagColumn = options.labelColumn.empty()
                      ? chooseTagColumn(sample, columns)
                      : requireColumn(columns, options.labelColumn, "--label_column_name");
    for (const Fields &row : sample.rows)
      if (tagColumn < width)
        sampledTags.emplace(row[tagColumn]);
    inform(fmt::format("'{}' is CoNLL{}: the words are column {}{}", file.name(),
                       hasHeader ? " with the header " + quoteNames(names) : "", wordColumn + 1,
                       labelled ? fmt::format(", and the tags are column {}", tagColumn + 1) : ""));
  }

  std::vector<TaggedSentence> read() {
    while (std::optional<Line> line = file.nextLine()) {
      Fields fields = splitFields(line->text, options.delimiter);
      if (fields.empty() && !line->tooLong) {
        closeSentence();
      } else if (isGood && !(open.words.empty() && isComment(fields, *line)) &&
                 !std::exchange(hasHeader, false)) {
        std::string where = fmt::format("{}:{}", file.name(), line->number);
        if (open.where.empty())
          open.where = where;
        isGood = bad.passes(where, [&] { addWord(*line, fields); });
      }
    }
    closeSentence();
    return std::move(sentences);
  }

private:
  bool inferHeader(const ConllSample &sample) const {
    auto isAmong = [&](std::initializer_list<std::string_view> names) {
      return std::ranges::any_of(sample.first, [&](std::string_view field) {
        return std::ranges::any_of(names, std::bind_front(sameName, field));
      });
    };
    if (std::ranges::any_of(sample.first, isSpanTag))
      return false;
    if (isAmong({"word", "words", "token", "tokens", "text", "form"}) &&
        isAmong({"tag", "tags", "label", "labels", "ner", "ner_tag", "ner_tags", "pos", "entity"}))
      return true;
    for (size_t column = 1; column < width && sample.first.size() == width; ++column)
      if (sample.rows.size() > 2 && sample.countIn(column, isSpanTag) + 1 == sample.rows.size())
        throw badInput(
            "cannot tell whether the first line of '{}' is a header or data, since '{:.80}' is not "
            "a tag like the others; give --header true or --header false",
            file.name(), sample.first[column]);
    return false;
  }

  static std::optional<size_t> findColumn(const Columns &columns,
                                          const std::optional<std::string> &name) {
    if (!name)
      return std::nullopt;
    return std::ranges::find(columns.names(), *name) - columns.names().begin();
  }

  /// A column number is accepted even if the file has a header.
  size_t requireColumn(const Columns &columns, const std::string &name, const char *flag) const {
    if (std::optional<double> number = parseNumber(name); number >= 1 && number <= width)
      return static_cast<size_t>(*number) - 1;
    return *findColumn(columns, columns.require(name, flag));
  }

  size_t chooseTagColumn(const ConllSample &sample, const Columns &columns) const {
    if (auto named =
            findColumn(columns, columns.find({"ner_tags", "ner_tag", "ner", "tag", "label"})))
      return *named;
    if (width <= wordColumn + 2)
      return wordColumn + 1;
    // CoNLL-2003 has a column of syntactic chunks, in the same scheme, before its entities.
    std::vector<size_t> entities;
    for (size_t column = wordColumn + 1; column < width; ++column)
      if (sample.mostly(column, isSpanTag) &&
          sample.countIn(column, [](auto tag) { return tag.ends_with("-NP"); }) == 0)
        entities.push_back(column);
    if (entities.size() == 1)
      return entities.front();
    if (entities.empty() && sample.mostly(width - 1, isSpanTag))
      return width - 1;
    throw badInput("cannot tell which of the {} columns of '{}' holds the tags; give its number, "
                   "from 1, with --label_column_name",
                   width, file.name());
  }

  /// A line for the word "#" is not a comment. It has as many fields as other words, and a similar
  /// tag.
  bool isComment(const Fields &fields, const Line &line) const {
    if (fields.empty() || !fields[0].starts_with('#'))
      return !fields.empty() && fields[0] == "-DOCSTART-";
    if (fields.size() != width || line.text.find(" = ") != std::string::npos)
      return true;
    if (!labelled || tagColumn >= width || !line.text.starts_with("# "))
      return false;
    std::string_view tag = fields[tagColumn];
    return !isSpanTag(tag) && !sampledTags.contains(tag) && tag != "#" &&
           std::ranges::all_of(sampledTags, isSpanTag);
  }

  void addWord(const Line &line, const Fields &fields) {
    if (line.tooLong)
      throw lineTooLong();
    requireUtf8(line.text, "the line");
    // CoNLL-U lists a multiword token, numbered like "1-2", before the words that it contains.
    if (isNumbered && wordColumn > 0 && fields[0].find_first_of("-.") != std::string_view::npos &&
        fields[0].find_first_not_of("0123456789-.") == std::string_view::npos)
      return;
    if (fields.size() <= std::max(wordColumn, tagColumn))
      throw badInput("the line has {} field(s), too few for a word{}", fields.size(),
                     labelled ? " and its tag" : "");
    if (labelled && fields.size() != width)
      throw badInput("the line has {} fields, but most lines have {}", fields.size(), width);
    open.words.emplace_back(fields[wordColumn]);
    if (labelled)
      open.tags.push_back(normalizeLabel(fields[tagColumn]));
  }

  void closeSentence() {
    open.id = std::to_string(seen);
    seen += !open.where.empty();
    if (isGood && !open.words.empty())
      sentences.push_back(std::move(open));
    open = {};
    isGood = true;
  }

  LineReader file;
  const DataOptions &options;
  bool labelled;
  BadExamples &bad;
  size_t width = 0, wordColumn = 0, tagColumn = 0;
  /// `hasHeader` is cleared once the header line has been skipped.
  bool hasHeader = false, isNumbered = false;
  std::set<std::string, std::less<>> sampledTags;

  std::vector<TaggedSentence> sentences;
  TaggedSentence open;
  size_t seen = 0;
  bool isGood = true;
};

} // namespace

std::vector<std::string_view> splitFields(std::string_view line, std::optional<char> delimiter) {
  line = line.substr(0, line.find_last_not_of(" \t") + 1);
  char separator = delimiter.value_or(line.find('\t') != std::string_view::npos ? '\t' : ' ');
  Fields fields;
  while (!line.empty()) {
    std::string_view field = line.substr(0, line.find(separator));
    line.remove_prefix(std::min(field.size() + 1, line.size()));
    if (!isBlank(field))
      fields.push_back(trimmed(field).empty() ? field : trimmed(field));
  }
  return fields;
}

bool looksLikeConll(LineReader &file) {
  ConllSample sample(file.peekAll(), std::nullopt);
  for (size_t column = 1; column < sample.width && 2 * sample.rows.size() > sample.lines; ++column)
    if (sample.mostly(column, isSpanTag))
      return true;
  return false;
}

std::vector<TaggedSentence> readConll(LineReader file, const DataOptions &options, bool labelled,
                                      BadExamples &bad) {
  return ConllReader(std::move(file), options, labelled, bad).read();
}

} // namespace kiln
