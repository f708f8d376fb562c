// Tells the layouts of a corpus apart, and checks each text.
#include "runtime/data/Texts.h"

#include "runtime/base/Error.h"
#include "runtime/base/Json.h"
#include "runtime/data/Cells.h"
#include "runtime/data/LabelledTexts.h"
#include "runtime/data/Row.h"
#include "runtime/text/Utf8.h"

namespace kiln {

static std::string checkedText(std::string text) {
  if (text.size() > maxLineBytes)
    throw badInput("the text is longer than the limit of {} MiB", maxLineBytes >> 20);
  if (!isValidUtf8(text) || text.find('\0') != std::string::npos)
    throw badInput("the line is not UTF-8 text");
  return text;
}

static std::vector<std::string> readTextColumn(DataSource source, BadExamples &bad) {
  source.limit.reset();
  std::vector<std::string> texts;
  for (LabelledText &row : readLabelledTexts(source, {}, /*labelled=*/false, bad)) {
    texts.push_back(std::move(row.text));
    if (row.pair)
      texts.push_back(std::move(*row.pair));
  }
  return texts;
}

std::vector<std::string> readTexts(const DataSource &source, BadExamples &bad) {
  std::string file = source.file.string(), extension = extensionOf(source.file);
  if (extension == ".csv" || extension == ".tsv")
    return readTextColumn(source, bad);
  bool isJson = isJsonName(source.file);
  std::string contents = readDataFile(source.file);

  std::vector<std::string> texts;
  if (isJson && !isBlank(contents) && contents[contents.find_first_not_of(" \t\n")] == '[') {
    Json rows = parseJson(contents, file);
    for (size_t i = 0; i < rows.size(); ++i)
      bad.passes(fmt::format("{}: [{}]", file, i),
                 [&] { texts.push_back(checkedText(textOf(rows[i], "text"))); });
  } else {
    forEachLine(contents, [&](Line line) {
      bad.passes(fmt::format("{}:{}", file, line.number), [&] {
        if (!isJson)
          texts.push_back(checkedText(std::move(line.text)));
        else if (!isBlank(line.text))
          texts.push_back(checkedText(textOf(parseRow(line), "text")));
      });
      return true;
    });
  }
  source.select(texts);
  if (std::ranges::all_of(texts, isBlank))
    throw badInput("{} holds no text", source.describe());
  return texts;
}

} // namespace kiln
