// Checks each row's texts and labels.
#include "runtime/data/LabelledTexts.h"

#include "runtime/base/Error.h"
#include "runtime/data/Cells.h"
#include "runtime/data/Labels.h"
#include "runtime/data/Table.h"

namespace kiln {

static void readLabels(const Json &cell, const std::string &column, LabelledText &example) {
  std::optional<std::vector<std::string>> list = listOfCell(cell, column);
  example.hasLabelList = list.has_value();
  example.labels = list ? std::move(*list) : std::vector{textOfCell(cell, column)};
  for (std::string &label : example.labels)
    label = spellLabel(label);
}

std::vector<LabelledText> readLabelledTexts(const DataSource &source, const ColumnNames &names,
                                            bool labelled, BadExamples &bad) {
  Table table(source.file, names.all());
  TextColumns columns = chooseTextColumns(table, names, labelled);
  std::vector<LabelledText> examples;
  for (uint64_t index = 0; !source.isFilledBy(examples.size()); ++index) {
    std::optional<TableRow> row = table.next();
    if (!row)
      break;
    LabelledText example{table.idOf(*row), table.placeOf(*row)};
    if (example.id.empty())
      example.id = std::to_string(index);
    auto readCells = [&] {
      example.text = textOfCell(row->at(columns.text), columns.text);
      if (columns.pair)
        example.pair = textOfCell(row->at(*columns.pair), *columns.pair);
      if (columns.label)
        readLabels(row->at(*columns.label), *columns.label, example);
    };
    if (bad.passes(example.where, readCells))
      examples.push_back(std::move(example));
  }
  source.selectExamples(examples);
  return examples;
}

} // namespace kiln
