// Detects whether the file is CoNLL or a table, and reads a table's lists.
#include "runtime/io/data/TaggedSentences.h"

#include "runtime/base/Error.h"
#include "runtime/io/data/Cells.h"
#include "runtime/io/data/Conll.h"
#include "runtime/io/data/Labels.h"
#include "runtime/io/data/Table.h"

namespace kiln {

/// Accepts a list, or a string of space-separated items.
static std::vector<std::string> itemsOfCell(const Json &cell, const std::string &column) {
  if (std::optional<std::vector<std::string>> list = listOfCell(cell, column))
    return std::move(*list);
  std::string text = textOfCell(cell, column);
  std::vector<std::string_view> fields = splitFields(text);
  return {fields.begin(), fields.end()};
}

static void rejectOneWordRows(const Table &table, const std::string &words) {
  auto isOneWord = [&](const TableRow &row) {
    const Json &cell = row.error.empty() ? row.at(words) : row.cells;
    return cell.is_string() &&
           cell.get_ref<const std::string &>().find_first_of(" [") == std::string::npos;
  };
  if (table.sample().size() > 1 && std::ranges::all_of(table.sample(), isOneWord))
    throw badInput("'{}' has one word in each row, but a table needs a sentence in each; group the "
                   "words into lists, or save it as CoNLL",
                   table.name());
}

static TaggedSentences readTaggedTable(Table table, const DataSource &source, bool labelled,
                                       BadExamples &bad) {
  const DataOptions &options = source.options;
  std::string words = table.columns().choose(
      options.textColumns.empty() ? "" : options.textColumns.front(), "--text_column_names",
      "words", {"tokens", "words", "text", "sentence"});
  rejectOneWordRows(table, words);
  std::vector<std::pair<std::string, std::string>> roles{{"the list of words", words}};
  std::string tags;
  if (labelled) {
    tags = table.columns().choose(options.labelColumn, "--label_column_name", "tags",
                                  {"ner_tags", "tags", "labels", "label"});
    roles.emplace_back("the list of tags", tags);
  }
  table.use(roles);

  auto readCells = [&](const TableRow &row, TaggedSentence &sentence) {
    sentence.words = itemsOfCell(row.at(words), words);
    if (sentence.words.empty())
      throw badInput("the sentence has no word");
    if (!labelled)
      return;
    for (const std::string &tag : itemsOfCell(row.at(tags), tags))
      sentence.tags.push_back(normalizeLabel(tag));
    if (sentence.tags.size() != sentence.words.size())
      throw badInput("the sentence has {} words, but {} tags", sentence.words.size(),
                     sentence.tags.size());
  };
  return {.examples = readExamples<TaggedSentence>(table, source, bad, readCells),
          .classNames = table.classNamesOf(tags)};
}

/// CoNLL is often saved as *.tsv, even with a header, but it has one tag per line instead of a
/// list.
static bool isTableOfSentences(const DataSource &source, LineReader &text) {
  FileFormat format = formatOfName(source.file);
  bool isTsv = format == FileFormat::Tsv;
  if (holdsJson(source, text) || (isTable(format) && !isTsv))
    return true;
  std::vector<std::string_view> header = splitFields(text.peekLine(), '\t');
  return header.size() + isTsv > 1 && std::ranges::any_of(header, isConventionalColumnName) &&
         !looksLikeConll(text);
}

TaggedSentences readTaggedSentences(const DataSource &source, bool labelled, BadExamples &bad) {
  if (source.options.textColumns.size() > 1)
    throw badInput("token classification takes one column in --text_column_names");
  TaggedSentences data;
  if (!isText(formatOf(source)))
    data = readTaggedTable(Table(source), source, labelled, bad);
  else if (LineReader text(source.file, source.options.encoding); isTableOfSentences(source, text))
    data = readTaggedTable(Table(source, std::move(text)), source, labelled, bad);
  else
    data.examples = readConll(std::move(text), source.options, labelled, bad);
  source.selectExamples(data.examples);
  return data;
}

} // namespace kiln
