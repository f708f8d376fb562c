// CoNLL has a word on each line, with its tag last, and a blank line after each sentence.
#include "runtime/data/TaggedSentences.h"

#include "runtime/base/Error.h"
#include "runtime/data/Cells.h"
#include "runtime/data/Labels.h"
#include "runtime/data/Table.h"
#include "runtime/text/Utf8.h"

#include <algorithm>

namespace kiln {

/// Tabs separate the fields of a line that has any between them, and otherwise spaces do.
static std::vector<std::string_view> conllFields(std::string_view line) {
  line = line.substr(0, line.find_last_not_of(" \t") + 1);
  char separator = line.find('\t') != std::string_view::npos ? '\t' : ' ';
  std::vector<std::string_view> fields;
  while (!line.empty()) {
    std::string_view field = line.substr(0, line.find(separator));
    line.remove_prefix(std::min(field.size() + 1, line.size()));
    if (!isBlank(field))
      fields.push_back(trimmed(field).empty() ? field : trimmed(field));
  }
  return fields;
}

/// The index of the field that a flag numbers from 1.
static std::optional<size_t> conllField(const std::string &number, std::string_view flag) {
  if (number.empty())
    return std::nullopt;
  std::optional<double> value = parseNumber(number);
  if (!value || *value < 1 || *value > 1000)
    throw badInput("a CoNLL file has no header, so {} takes a column's number, not '{}'", flag,
                   number);
  return static_cast<size_t>(*value) - 1;
}

static bool isConllRemark(std::span<const std::string_view> fields, const Line &line) {
  if (fields[0] == "-DOCSTART-")
    return true;
  // The word "#" has a tag after it, and a comment has prose.
  return line.text.starts_with("# ") && line.text.find('\t') == std::string::npos &&
         (line.text.find('=') != std::string::npos || (fields.size() != 2 && fields.size() != 4));
}

static std::vector<TaggedSentence> readConll(const std::string &file, std::string_view text,
                                             const ColumnNames &names, bool labelled,
                                             BadExamples &bad) {
  size_t wordField =
      conllField(names.text.empty() ? "" : names.text[0], "--text_column_names").value_or(0);
  std::optional<size_t> tagField = conllField(names.label, "--label_column_name");
  std::vector<TaggedSentence> sentences;
  TaggedSentence open;
  size_t seen = 0, width = 0;
  bool isGood = true;
  auto close = [&] {
    open.id = std::to_string(seen);
    seen += !open.where.empty();
    if (isGood && !open.words.empty())
      sentences.push_back(std::move(open));
    open = {};
    isGood = true;
  };
  auto addWord = [&](const Line &line, std::span<const std::string_view> fields) {
    if (!isValidUtf8(line.text))
      throw badInput("the line is not UTF-8 text; save the file as UTF-8");
    if (fields.size() <= std::max(wordField, labelled ? tagField.value_or(wordField + 1) : 0))
      throw badInput("the line has {} field(s), too few for a word{}", fields.size(),
                     labelled ? " and its tag" : "");
    if (labelled && width > 0 && fields.size() != width)
      throw badInput("the line has {} fields, but the lines above have {}", fields.size(), width);
    width = fields.size();
    open.words.emplace_back(fields[wordField]);
    if (labelled)
      open.tags.push_back(spellLabel(fields[tagField.value_or(fields.size() - 1)]));
  };
  forEachLine(text, [&](const Line &line) {
    std::vector<std::string_view> fields = conllFields(line.text);
    if (fields.empty()) {
      close();
    } else if (isGood && !(open.words.empty() && isConllRemark(fields, line))) {
      std::string where = fmt::format("{}:{}", file, line.number);
      if (open.where.empty())
        open.where = where;
      isGood = bad.passes(where, [&] { addWord(line, fields); });
    }
    return true;
  });
  close();
  return sentences;
}

/// A list, or a text whose items stand between spaces.
static std::vector<std::string> itemsOfCell(const Json &cell, const std::string &column) {
  if (std::optional<std::vector<std::string>> list = listOfCell(cell, column))
    return std::move(*list);
  std::string text = textOfCell(cell, column);
  std::vector<std::string_view> fields = conllFields(text);
  return {fields.begin(), fields.end()};
}

static std::vector<TaggedSentence> readTaggedTable(const std::filesystem::path &path,
                                                   const ColumnNames &names, bool labelled,
                                                   BadExamples &bad) {
  std::vector<std::string> expected = names.all();
  expected.insert(expected.end(), {"tokens", "words", "ner_tags", "tags"});
  Table table(path, expected);
  auto choose = [&](const std::string &given, const char *flag, const char *what,
                    const std::vector<std::string> &usual) {
    if (!given.empty())
      return table.require(given, flag);
    if (std::optional<std::string> column = table.find(usual))
      return *column;
    throw badInput("cannot tell which column of '{}' holds the {}; {}. Name it with {}",
                   table.name(), what, table.describeColumns(), flag);
  };
  std::string words = choose(names.text.empty() ? "" : names.text[0], "--text_column_names",
                             "words", {"tokens", "words", "text", "sentence"});
  std::string tags = labelled ? choose(names.label, "--label_column_name", "tags",
                                       {"ner_tags", "tags", "labels", "label"})
                              : "";
  inform(fmt::format("'{}': the words are column '{}'{}", table.name(), words,
                     labelled ? fmt::format(", and the tags are column '{}'", tags) : ""));

  std::vector<TaggedSentence> sentences;
  for (uint64_t index = 0; std::optional<TableRow> row = table.next(); ++index) {
    TaggedSentence sentence{table.idOf(*row), table.placeOf(*row)};
    if (sentence.id.empty())
      sentence.id = std::to_string(index);
    auto readCells = [&] {
      sentence.words = itemsOfCell(row->at(words), words);
      if (sentence.words.empty())
        throw badInput("the sentence has no word");
      if (!labelled)
        return;
      for (const std::string &tag : itemsOfCell(row->at(tags), tags))
        sentence.tags.push_back(spellLabel(tag));
      if (sentence.tags.size() != sentence.words.size())
        throw badInput("the sentence has {} words, but {} tags", sentence.words.size(),
                       sentence.tags.size());
    };
    if (bad.passes(sentence.where, readCells))
      sentences.push_back(std::move(sentence));
  }
  return sentences;
}

std::vector<TaggedSentence> readTaggedSentences(const DataSource &source, const ColumnNames &names,
                                                bool labelled, BadExamples &bad) {
  if (names.text.size() > 1)
    throw badInput("token classification takes one column in --text_column_names");
  std::string text = readDataFile(source.file), extension = extensionOf(source.file);
  // CoNLL is often saved as *.tsv, but never has a header that names lists.
  bool namesLists =
      extension == ".tsv" &&
      Table(source.file, {"tokens", "words"}).find({{"tokens", "words", "text", "sentence"}});
  bool isTable = isJsonName(source.file) || extension == ".csv" || namesLists || isJsonLines(text);
  std::vector<TaggedSentence> sentences =
      isTable ? readTaggedTable(source.file, names, labelled, bad)
              : readConll(source.file.string(), text, names, labelled, bad);
  source.selectExamples(sentences);
  return sentences;
}

} // namespace kiln
