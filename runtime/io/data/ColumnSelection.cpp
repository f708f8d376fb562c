// The flags take precedence, then conventional column names, and then the values of the first rows.
#include "runtime/io/data/ColumnSelection.h"

#include "runtime/base/Base64.h"
#include "runtime/base/Error.h"
#include "runtime/io/data/Cells.h"

#include <algorithm>
#include <set>

namespace kiln {
namespace {

/// The cells of the sample in one column of a table without a header, which are all strings.
class SampledColumn {
public:
  SampledColumn(const Table &table, const std::string &column) {
    for (const TableRow &row : table.sample())
      if (row.error.empty() && !isBlank(row.cells.value(column, "")))
        cells.push_back(row.cells[column]);
  }

  bool isNumeric() const {
    return !cells.empty() &&
           std::ranges::all_of(cells, [](auto &cell) { return parseNumber(cell).has_value(); });
  }

  /// Whether the column is a row index, with at least `minRows` rows.
  bool countsUp(size_t minRows) const {
    auto breaks = [](auto &cell, auto &next) {
      return *parseNumber(cell) + 1 != parseNumber(next);
    };
    return cells.size() >= minRows && isNumeric() &&
           std::ranges::adjacent_find(cells, breaks) == cells.end();
  }

  /// Whether the column holds a few short class names. A repeated query has more words than a name.
  bool holdsClasses() const {
    auto isName = [](auto &cell) { return std::ranges::count(trimmed(cell), ' ') < 2; };
    size_t distinct = std::set(cells.begin(), cells.end()).size();
    return 3 * distinct <= 2 * cells.size() && !cells.empty() && std::ranges::all_of(cells, isName);
  }

private:
  std::vector<std::string> cells;
};

void requireText(const Table &table, const std::string &column) {
  auto isEmpty = [&](const TableRow &row) {
    auto cell = row.cells.find(column);
    return cell != row.cells.end() && cell->is_string() &&
           trimmed(cell->get_ref<const std::string &>()).empty();
  };
  if (table.columns().names().size() > 1 && !table.sample().empty() &&
      std::ranges::all_of(table.sample(), isEmpty))
    throw badInput("'{}': column '{}' is empty in all of the first {} rows. Name the column that "
                   "holds the text, even if it is this one, with --text_column_names",
                   table.name(), column, table.sample().size());
}

std::vector<std::string> findRemainingColumns(const Table &table, const DataOptions &options) {
  const Columns &columns = table.columns();
  std::optional<std::string> label = findLabelColumn(table, options);
  std::vector<std::string> others;
  for (const std::string &column : columns.names())
    if (column != label && !isIdColumnName(column) &&
        (columns.areNamed() || columns.names().size() == 1 ||
         !SampledColumn(table, column).isNumeric()))
      others.push_back(column);
  auto holdsClasses = [&](auto &column) { return SampledColumn(table, column).holdsClasses(); };
  if (others.size() == 1 || (others.size() == 2 && label && !columns.areNamed() &&
                             std::ranges::none_of(others, holdsClasses)))
    return others;
  throw badInput("cannot tell which column of '{}' holds the text; {}. Name it, or a pair, with "
                 "--text_column_names",
                 table.name(), columns.describe());
}

} // namespace

std::optional<std::string> findLabelColumn(const Table &table, const DataOptions &options) {
  const Columns &columns = table.columns();
  if (!options.labelColumn.empty())
    return columns.find({options.labelColumn});
  if (columns.areNamed() || columns.names().size() == 1)
    return columns.find({"label", "labels"});
  std::vector<std::string> candidates;
  for (const std::string &column : columns.names()) {
    SampledColumn sampled(table, column);
    // A few labels may be consecutive by chance, but not in the first column, where pandas puts its
    // index.
    bool isId = sampled.countsUp(column == "1" && columns.names().size() > 2 ? 1 : 4);
    if (std::ranges::count(options.textColumns, column) == 0 && !isId &&
        (sampled.isNumeric() || sampled.holdsClasses()))
      candidates.push_back(column);
  }
  return candidates.size() == 1 ? std::optional(candidates.front()) : std::nullopt;
}

std::string requireLabelColumn(const Table &table, const DataOptions &options) {
  if (std::optional<std::string> label = findLabelColumn(table, options))
    return *label;
  return table.columns().choose(options.labelColumn, "--label_column_name", "label", {});
}

std::vector<std::string> requireNamedColumns(const Columns &columns, const DataOptions &options) {
  std::vector<std::string> named = options.textColumns;
  for (std::string &name : named)
    name = columns.require(name, "--text_column_names");
  return named;
}

std::vector<std::string> chooseTextColumns(const Table &table, const DataOptions &options) {
  std::vector<std::string> texts = requireNamedColumns(table.columns(), options);
  if (!texts.empty())
    return texts;
  // A label may have a name such as `answer` or `subject`.
  std::vector<std::string> names = table.columns().names();
  if (std::optional<std::string> label = findLabelColumn(table, options))
    std::erase(names, *label);
  texts = findConventionalTextColumns(Columns(table.columns().owner(), names));
  if (texts.empty())
    texts = findRemainingColumns(table, options);
  for (const std::string &text : texts)
    if (!sameName(text, "text_pair"))
      requireText(table, text);
  return texts;
}

std::optional<std::string> findScoreColumn(const Table &table, const DataOptions &options) {
  if (!options.labelColumn.empty())
    return requireLabelColumn(table, options);
  std::optional<std::string> label = findLabelColumn(table, options);
  return label ? label : table.columns().find({"score"});
}

/// The anchor's column and the positive's, if their names are conventional.
static std::vector<std::string> findAnchorColumns(const Columns &columns) {
  auto findOnly = [&](std::initializer_list<std::string_view> names) {
    auto isPresent = [&](std::string_view name) { return columns.find({name}).has_value(); };
    bool isClear = isPresent(*names.begin()) || std::ranges::count_if(names, isPresent) == 1;
    return isClear ? columns.find(names) : std::nullopt;
  };
  std::optional<std::string> anchor = findOnly({"anchor", "query", "question"});
  std::optional<std::string> positive =
      findOnly({"positive", "answer", "context", "passage", "document"});
  return anchor && positive ? std::vector{*anchor, *positive} : std::vector<std::string>();
}

std::vector<std::string> chooseTupleColumns(const Table &table, const DataOptions &options,
                                            bool takesNegatives) {
  const Columns &columns = table.columns();
  std::vector<std::string> texts = requireNamedColumns(columns, options);
  if (texts.empty())
    texts = findAnchorColumns(columns);
  if (texts.empty() && !columns.areNamed() && options.labelColumn.empty())
    throw badInput("'{}' has no header, so Kiln cannot tell its anchors from its positives; name "
                   "their columns with --text_column_names, such as 1,2",
                   table.name());
  if (texts.empty())
    texts = chooseTextColumns(table, options);
  if (!takesNegatives || texts.size() != 2)
    return texts;
  for (const std::string &column : columns.names())
    if (isNegativeColumnName(column) && std::ranges::count(texts, column) == 0)
      texts.push_back(column);
  return texts;
}

std::optional<std::string> findMediaColumn(const Columns &columns, const DataOptions &options,
                                           Modality modality) {
  if (options.textColumns.size() > 1)
    throw badInput("--text_column_names takes one column for images or audio");
  if (!options.textColumns.empty())
    return columns.require(options.textColumns.front(), "--text_column_names");
  std::string field = fieldOfModality(modality);
  if (!columns.areNamed())
    return columns.find({"1"});
  return columns.find({field, field + "_path", "path", "file", "file_name"});
}

std::string requireMediaColumn(const Columns &columns, const DataOptions &options,
                               Modality modality) {
  if (std::optional<std::string> column = findMediaColumn(columns, options, modality))
    return *column;
  throw badInput("{} needs a column '{}' with the files' paths; {}. Name another with "
                 "--text_column_names",
                 columns.owner(), fieldOfModality(modality), columns.describe());
}

std::string mediaOfCell(const Json &cell, const std::string &column, const Table &table) {
  // The Image and Audio features of `datasets` hold the file's bytes, or else its path.
  if (cell.contains("bytes") && !cell["bytes"].is_null())
    return mediaOfCell(cell["bytes"], column, table);
  if (cell.is_binary())
    return "data:;base64," + encodeBase64(std::as_bytes(std::span(cell.get_binary())));
  std::string path = textOfCell(cell.contains("path") ? cell["path"] : cell, column);
  return path.starts_with("data:") ? path : resolveListedPath(path, table.name()).string();
}

} // namespace kiln
