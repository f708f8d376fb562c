// As in `run_mlm.py`, a table's texts come from its `text` column, whatever other columns it has.
#include "runtime/io/data/Corpus.h"

#include "runtime/base/Error.h"
#include "runtime/io/data/Cells.h"
#include "runtime/io/data/ColumnSelection.h"
#include "runtime/io/data/Row.h"

namespace kiln {

static std::vector<std::string> readCorpusTable(const DataSource &source, BadExamples &bad) {
  Table table(source);
  DataOptions options = source.options;
  if (options.textColumns.empty() && table.columns().find({"text"}) &&
      !table.columns().find({"text_pair"}))
    options.textColumns = {"text"};
  std::vector<std::pair<std::string, std::string>> roles;
  for (const std::string &column : chooseTextColumns(table, options))
    roles.emplace_back(roles.empty() ? "the text" : "a further text", column);
  table.use(roles);

  std::vector<std::string> texts;
  while (std::optional<TableRow> row = table.next())
    bad.passes(table.placeOf(row->line), [&] {
      for (const auto &[role, column] : roles)
        if (!row->at(column).is_null() || !sameName(column, "text_pair"))
          texts.push_back(textOfCell(row->at(column), column));
    });
  return texts;
}

static std::vector<std::string> readCorpusLines(const DataSource &source, BadExamples &bad) {
  LineReader file(source.file, source.options.encoding);
  std::vector<std::string> texts;
  for (file.requireFitsInMemory(); std::optional<Line> line = file.nextLine();
       file.requireFitsInMemory())
    bad.passes(fmt::format("{}:{}", file.name(), line->number), [&] {
      if (line->tooLong)
        throw lineTooLong();
      requireUtf8(line->text, "the line");
      if (line->text.find('\0') != std::string::npos)
        throw badInput("the line holds a zero byte, so it is not UTF-8 text; give --encoding");
      texts.push_back(std::move(line->text));
    });
  return texts;
}

bool isTableCorpus(const DataSource &source) {
  const DataOptions &options = source.options;
  return isTable(formatOf(source)) || options.delimiter || options.header ||
         !options.textColumns.empty();
}

std::vector<std::string> readCorpus(const DataSource &source, BadExamples &bad) {
  std::vector<std::string> texts =
      isTableCorpus(source) ? readCorpusTable(source, bad) : readCorpusLines(source, bad);
  source.select(texts);
  if (std::ranges::all_of(texts, isBlank))
    throw badInput("{} holds no text", source.describe());
  return texts;
}

} // namespace kiln
