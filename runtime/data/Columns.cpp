// The flags decide, then the usual names, and then what is left beside the label.
#include "runtime/data/Columns.h"

#include "runtime/base/Error.h"
#include "runtime/data/Cells.h"
#include "runtime/data/Table.h"

#include <algorithm>
#include <set>

namespace kiln {

std::vector<std::string> ColumnNames::all() const {
  std::vector<std::string> names = text;
  if (!label.empty())
    names.push_back(label);
  return names;
}

/// The only column of numbers or, failing that, the only one whose values mostly repeat.
static std::optional<std::string> labelWithoutHeader(const Table &table) {
  std::vector<std::string> numeric, repeating;
  for (const std::string &column : table.columns()) {
    std::set<std::string> values;
    for (const TableRow &row : table.sample())
      values.insert(row.cells.value(column, ""));
    if (std::ranges::all_of(values, [](auto &cell) { return cell.empty() || parseNumber(cell); }))
      numeric.push_back(column);
    if (2 * values.size() <= table.sample().size())
      repeating.push_back(column);
  }
  const auto &candidates = numeric.empty() ? repeating : numeric;
  if (candidates.size() != 1 || table.columns().size() == 1)
    return std::nullopt;
  return candidates.front();
}

static std::vector<std::string> findTextColumns(const Table &table,
                                                const std::optional<std::string> &label) {
  auto find = [&](const std::string &name) { return table.find({&name, 1}); };
  for (auto [first, second] : {std::pair{"text", "text_pair"}, {"sentence1", "sentence2"}})
    if (find(first) && find(second))
      return {*find(first), *find(second)};
  if (std::optional<std::string> text = table.find({{"text", "sentence"}}))
    return {*text};
  std::vector<std::string> others;
  for (const std::string &column : table.columns())
    if (column != label && !column.empty() && !sameName(column, "id") && !sameName(column, "idx"))
      others.push_back(column);
  if (others.size() == 1 || (others.size() == 2 && label && !table.hasHeader()))
    return others;
  throw badInput("cannot tell which column of '{}' holds the text; {}. Name it, or a pair, with "
                 "--text_column_names",
                 table.name(), table.describeColumns());
}

static void requireText(const Table &table, const std::string &column) {
  auto isEmpty = [&](const TableRow &row) {
    auto cell = row.cells.find(column);
    return cell != row.cells.end() && cell->is_string() &&
           trimmed(cell->get_ref<const std::string &>()).empty();
  };
  if (!table.sample().empty() && std::ranges::all_of(table.sample(), isEmpty))
    throw badInput("'{}': column '{}' is empty in all of the first {} rows. Name the column that "
                   "holds the text, even if it is this one, with --text_column_names",
                   table.name(), column, table.sample().size());
}

TextColumns chooseTextColumns(const Table &table, const ColumnNames &names, bool labelled) {
  std::optional<std::string> label;
  if (!names.label.empty())
    label = labelled ? table.require(names.label, "--label_column_name")
                     : table.find({&names.label, 1});
  else
    label = table.hasHeader() ? table.find({{"label", "labels"}}) : labelWithoutHeader(table);
  if (labelled && !label)
    throw badInput("cannot tell which column of '{}' holds the label; {}. Name it with "
                   "--label_column_name",
                   table.name(), table.describeColumns());

  if (names.text.size() > 2)
    throw badInput("--text_column_names takes one column or a pair, not {}", names.text.size());
  std::vector<std::string> texts = names.text.empty() ? findTextColumns(table, label) : names.text;
  for (std::string &text : texts)
    text = table.require(text, "--text_column_names");

  if (names.text.empty())
    for (const std::string &text : texts)
      requireText(table, text);

  TextColumns chosen{texts.front()};
  std::string choice = fmt::format("the text is column '{}'", chosen.text);
  if (texts.size() == 2)
    choice = fmt::format("the texts are columns '{}' and '{}'", chosen.text,
                         chosen.pair.emplace(texts.back()));
  if (labelled)
    choice += fmt::format(", and the label is column '{}'", chosen.label.emplace(*label));
  inform(
      fmt::format("'{}'{}: {}", table.name(), table.hasHeader() ? "" : " has no header", choice));
  return chosen;
}

std::vector<std::string> pathColumnNames(Medium medium) {
  std::string field = fieldOfMedium(medium);
  return {field, field + "_path", "path", "file", "file_name"};
}

std::string choosePathColumn(const Table &table, Medium medium) {
  if (std::optional<std::string> column = table.find(pathColumnNames(medium)))
    return *column;
  if (!table.hasHeader())
    return table.columns().front();
  throw badInput("'{}' needs a column '{}' with the files' paths; {}", table.name(),
                 fieldOfMedium(medium), table.describeColumns());
}

} // namespace kiln
