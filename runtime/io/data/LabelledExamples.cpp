// Reads labelled examples from a table's rows, or images from one directory per class.
#include "runtime/io/data/LabelledExamples.h"

#include "runtime/base/Error.h"
#include "runtime/base/SplitMix.h"
#include "runtime/io/data/Cells.h"
#include "runtime/io/data/ColumnSelection.h"
#include "runtime/io/data/Labels.h"
#include "runtime/io/data/Row.h"
#include "runtime/io/tokenizer/Utf8.h"

#include <algorithm>
#include <numeric>

namespace kiln {

static void readLabels(const Json &cell, const std::string &column, LabelledText &example) {
  std::optional<std::vector<std::string>> list = listOfCell(cell, column);
  example.hasLabelList = list.has_value();
  example.labels = list ? std::move(*list) : std::vector{textOfCell(cell, column)};
  for (std::string &label : example.labels)
    label = normalizeLabel(label);
}

/// The columns were chosen from the first rows, but a later JSON row may have more fields.
static void rejectUnseenTextFields(const TableRow &row, const Columns &sampled,
                                   bool takesNegatives) {
  for (const auto &member : row.cells.items())
    if ((isTextColumnName(member.key()) ||
         (takesNegatives && isNegativeColumnName(member.key()))) &&
        !sampled.find({member.key()}))
      throw badInput("the row has '{}', which the first rows lack, and it may be a text too; name "
                     "the one or two that the model reads with --text_column_names",
                     member.key());
}

/// `label` is empty if there is none.
static LabelledTexts readColumns(Table &table, const DataSource &source,
                                 std::span<const std::string> texts, const std::string &label,
                                 BadExamples &bad, std::optional<Modality> modality,
                                 bool takesNegatives) {
  const DataOptions &options = source.options;
  bool labelled = !label.empty();
  std::vector<std::pair<std::string, std::string>> roles{
      {modality ? "the file" : "the text", texts.front()}};
  for (size_t i = 1; i < texts.size(); ++i)
    roles.emplace_back(i == 1 ? "the second text" : "a negative", texts[i]);
  if (labelled)
    roles.emplace_back("the label", label);
  table.use(roles);

  auto readCells = [&](const TableRow &row, LabelledText &example) {
    const Json &first = row.at(texts.front());
    example.text =
        modality ? mediaOfCell(first, texts.front(), table) : textOfCell(first, texts.front());
    for (size_t i = 1; i < texts.size(); ++i) {
      const Json &cell = row.at(texts[i]);
      (i == 1 ? example.pair.emplace() : example.negatives.emplace_back()) =
          cell.is_null() && sameName(texts[i], "text_pair") ? "" : textOfCell(cell, texts[i]);
    }
    if (!table.hasFixedColumns() && !modality && options.textColumns.empty())
      rejectUnseenTextFields(row, table.columns(), takesNegatives);
    if (labelled)
      readLabels(row.at(label), label, example);
  };
  LabelledTexts data{.examples = readExamples<LabelledText>(table, source, bad, readCells),
                     .classNames = table.classNamesOf(label)};
  source.selectExamples(data.examples);
  return data;
}

LabelledTexts readLabelledTexts(const DataSource &source, bool labelled, BadExamples &bad,
                                std::optional<Modality> modality) {
  Table table(source);
  const DataOptions &options = source.options;
  std::string label = labelled ? requireLabelColumn(table, options) : "";
  std::vector<std::string> texts =
      modality ? std::vector{requireMediaColumn(table.columns(), options, *modality)}
               : chooseTextColumns(table, options);
  return readColumns(table, source, texts, label, bad, modality, /*takesNegatives=*/false);
}

LabelledTexts readTextTuples(const DataSource &source, BadExamples &bad, bool isReranker) {
  Table table(source);
  DataOptions options = source.options;
  options.labelColumn = findScoreColumn(table, options).value_or("");
  bool takesNegatives = !isReranker || options.labelColumn.empty();
  return readColumns(table, source, chooseTupleColumns(table, options, takesNegatives),
                     options.labelColumn, bad,
                     /*modality=*/std::nullopt, takesNegatives);
}

/// Sorted paths are grouped by class, so a subset must be taken from a shuffle. The shuffle depends
/// only on the paths, so that every run holds out the same images.
static void shuffleByName(std::vector<std::filesystem::path> &files) {
  std::ranges::sort(files, {}, [](const std::filesystem::path &file) {
    const std::string &name = file.native();
    auto mix = [](uint64_t key, unsigned char letter) { return splitMix(key, letter); };
    return std::accumulate(name.begin(), name.end(), uint64_t{0}, mix);
  });
}

static std::vector<LabelledText> readClassDirectories(DataSource source, bool labelled,
                                                      BadExamples &bad) {
  std::vector<std::filesystem::path> files = listMedia(source.file, Modality::Image);
  if (!source.isWholeFile() || (source.limit && labelled))
    shuffleByName(files);
  std::vector<LabelledText> examples;
  for (const std::filesystem::path &file : files) {
    std::string path = source.file / file, directory = *file.begin();
    if (labelled && directory == "train" && std::distance(file.begin(), file.end()) > 2)
      throw badInput("'{}' holds splits, not classes; give '{}'", source.file.string(),
                     (source.file / directory).string());
    LabelledText example{quoteJson(file.string()), path, path};
    auto readLabel = [&] {
      if (!file.has_parent_path())
        throw badInput("the image is not in a class directory");
      example.labels = {normalizeLabel(toValidUtf8(directory))};
    };
    if (!labelled || bad.passes(path, readLabel))
      examples.push_back(std::move(example));
  }
  source.isShuffled = false;
  source.selectExamples(examples);
  return examples;
}

LabelledTexts readLabelledImages(const DataSource &source, bool labelled, BadExamples &bad) {
  if (source.shards.empty() && isMediaDirectory(source.file))
    return {readClassDirectories(source, labelled, bad)};
  return readLabelledTexts(source, labelled, bad, Modality::Image);
}

} // namespace kiln
