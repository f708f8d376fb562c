// Looks only at the column names and the first rows.
#include "runtime/io/data/TaskInference.h"

#include "runtime/base/Error.h"
#include "runtime/io/data/Cells.h"
#include "runtime/io/data/ColumnSelection.h"
#include "runtime/io/data/Conll.h"
#include "runtime/io/data/Corpus.h"

#include <set>

namespace kiln {

/// Labels are numbers or they repeat, whereas texts, paths and URLs are all distinct. Telling them
/// apart takes a minimum number of rows.
static bool mayHoldLabels(const Table &table, const std::string &column) {
  constexpr size_t enoughRows = 20;
  std::set<Json> values;
  size_t count = 0;
  for (const TableRow &row : table.sample()) {
    if (!row.error.empty())
      continue;
    const Json &cell = row.at(column);
    if (cell.is_number() || (cell.is_string() && parseNumber(cell.get<std::string>())))
      return true;
    values.insert(cell);
    ++count;
  }
  return count < enoughRows || 2 * values.size() <= count;
}

static std::optional<std::string> taskOfTable(const Table &table, const DataOptions &options) {
  const Columns &columns = table.columns();
  if (columns.find({"paragraphs"}) || (columns.find({"context"}) && columns.find({"answers"})))
    return "squad";
  std::optional<std::string> label = findLabelColumn(table, options);
  if (columns.find({"anchor"}) && columns.find({"positive"}))
    return "feature-extraction";
  if (columns.find({"tokens", "words"}) && (label || columns.find({"ner_tags", "tags"})))
    return "token-classification";
  if (columns.find({"ner_tags"}))
    return "token-classification";
  if (label || !options.labelColumn.empty())
    return "text-classification";
  for (const std::string &column : columns.names()) {
    auto isNamed = std::bind_front(sameName, column);
    if (columns.names().size() > 1 && !isIdColumnName(column) && !isTextColumnName(column) &&
        std::ranges::none_of(options.textColumns, isNamed) && mayHoldLabels(table, column))
      throw badInput("{} may hold labels; {}. To train a classifier, name their column with "
                     "--label_column_name. To train the language model, give --task_name",
                     columns.owner(), columns.describe());
  }
  return std::nullopt;
}

/// A text file also counts as a table if nearly all of its lines have a text and a label.
static bool hasLabelledLines(const DataSource &source, LineReader text) try {
  Table table(source, std::move(text));
  std::optional<std::string> label = findLabelColumn(table, source.options);
  auto hasLabel = [&](const TableRow &row) {
    return row.error.empty() && row.cells.contains(*label);
  };
  return label &&
         10 * std::ranges::count_if(table.sample(), hasLabel) >= 9 * std::ssize(table.sample());
} catch (const Error &) {
  return false;
}

bool holdsImages(const DataSource &source) {
  if (source.shards.empty() && isMediaDirectory(source.file))
    return true;
  return !isText(formatOf(source)) && Table(source).columns().find({"image", "img"});
}

std::optional<std::string> inferTaskFromLabels(const DataSource &source) {
  FileFormat format = formatOf(source);
  if (!isText(format))
    return taskOfTable(Table(source), source.options);
  // Sampling a pipe would consume rows that training needs.
  if (std::error_code ignored;
      source.file == "-" || std::filesystem::is_other(source.file, ignored))
    throw badInput("'{}' can be read only once, so Kiln cannot look for labels in it first; give "
                   "--task_name",
                   source.file.string());
  LineReader text(source.file, source.options.encoding);
  if (holdsJson(source, text))
    return taskOfTable(Table(source, std::move(text)), source.options);
  if (format == FileFormat::Conll || looksLikeConll(text))
    return "token-classification";
  if (isTableCorpus(source))
    return taskOfTable(Table(source, std::move(text)), source.options);
  return hasLabelledLines(source, std::move(text)) ? std::optional("text-classification")
                                                   : std::nullopt;
}

} // namespace kiln
