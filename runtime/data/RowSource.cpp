// The three sources of rows, and the choice among them.
#include "runtime/data/RowSource.h"

#include "runtime/base/Error.h"
#include "runtime/data/Cells.h"
#include "runtime/data/DataFile.h"
#include "runtime/data/MediaFolder.h"
#include "runtime/data/Row.h"
#include "runtime/data/Table.h"

namespace kiln {
namespace {

/// Keeps what `fill` throws as the row's error, and finds the file that the row names.
InputRow makeRow(uint64_t line, InputKind kind, const std::filesystem::path &input,
                 const std::function<void(Json &)> &fill) {
  InputRow row{line};
  try {
    fill(row.fields);
    if (std::optional<Medium> medium = mediumOf(kind)) {
      const char *field = fieldOfMedium(*medium);
      row.fields[field] = locateListed(textOf(row.fields, field), input).string();
    }
  } catch (const Error &error) {
    row.error = error.what();
  }
  return row;
}

/// JSON Lines, or a text or a path on each line. The first line decides, unless the name does.
class StreamedRows final : public RowSource {
public:
  StreamedRows(const std::filesystem::path &path, const InputShape &shape)
      : path(path), kind(shape.kind), columns(shape.columns.text), reader(path) {
    if (isJsonName(path) || kind == InputKind::Questions || !columns.empty())
      isJson = true;
    if (columns.size() > 2)
      throw badInput("--text_column_names takes one column or a pair, not {}", columns.size());
  }

  std::optional<InputRow> next(bool wait) override {
    std::optional<Line> line = reader.next(wait);
    if (!line)
      return std::nullopt;
    const char *field = mediumOf(kind) ? fieldOfMedium(*mediumOf(kind)) : "text";
    if (!isJson) {
      isJson = line->tooLong || trimmed(line->text).starts_with('{');
      if (!*isJson)
        inform(fmt::format("{} is not JSON Lines, so each line is one `{}`", name(), field));
    }
    return makeRow(line->number, kind, path, [&](Json &fields) {
      if (!*isJson && !line->tooLong) {
        fields[field] = textOfCell(line->text, field);
        return;
      }
      fields = parseRow(*line);
      std::vector<std::string> texts;
      texts.reserve(columns.size());
      for (const std::string &column : columns)
        texts.push_back(textOf(fields, column.c_str()));
      for (size_t i = 0; i < texts.size(); ++i)
        fields[i == 0 ? field : "text_pair"] = std::move(texts[i]);
    });
  }

  std::string name() const override { return reader.name(); }
  std::optional<double> fractionRead() const override { return reader.fractionRead(); }
  bool reads(const std::filesystem::path &other) const override { return reader.reads(other); }

private:
  std::filesystem::path path;
  InputKind kind;
  std::vector<std::string> columns;
  LineReader reader;
  std::optional<bool> isJson;
};

class TableRows final : public RowSource {
public:
  TableRows(const std::filesystem::path &path, const InputShape &shape)
      : kind(shape.kind), table(path, headerNames(shape)) {
    if (kind == InputKind::Questions) {
      for (const char *field : {"question", "context"})
        columns.emplace_back(field, table.require(field, "question answering"));
    } else if (std::optional<Medium> medium = mediumOf(kind)) {
      columns.emplace_back(fieldOfMedium(*medium), choosePathColumn(table, *medium));
    } else {
      TextColumns chosen = chooseTextColumns(table, shape.columns, /*labelled=*/false);
      columns.emplace_back("text", chosen.text);
      if (chosen.pair)
        columns.emplace_back("text_pair", *chosen.pair);
    }
  }

  std::optional<InputRow> next(bool) override {
    std::optional<TableRow> row = table.next();
    if (!row)
      return std::nullopt;
    return makeRow(row->line, kind, table.name(), [&](Json &fields) {
      if (std::string id = table.idOf(*row); !id.empty())
        fields["id"] = Json::parse(id);
      for (const auto &[field, column] : columns)
        fields[field] = textOfCell(row->at(column), column);
    });
  }

  std::string name() const override { return table.name(); }
  std::optional<double> fractionRead() const override { return table.fractionRead(); }

  bool reads(const std::filesystem::path &other) const override {
    std::error_code absent;
    return std::filesystem::equivalent(table.name(), other, absent);
  }

private:
  static std::vector<std::string> headerNames(const InputShape &shape) {
    if (std::optional<Medium> medium = mediumOf(shape.kind))
      return pathColumnNames(*medium);
    return shape.kind == InputKind::Texts ? shape.columns.all()
                                          : std::vector<std::string>{"question", "context"};
  }

  InputKind kind;
  Table table;
  /// Each field, and the column that fills it.
  std::vector<std::pair<std::string, std::string>> columns;
};

/// A row's id is its file's path inside the folder.
class MediaRows final : public RowSource {
public:
  MediaRows(const std::filesystem::path &path, Medium medium, bool isFolder)
      : input(path), folder(isFolder ? path : path.parent_path()), medium(medium),
        files(isFolder ? listMedia(path, medium) : std::vector{path.filename()}) {}

  std::optional<InputRow> next(bool) override {
    if (given == files.size())
      return std::nullopt;
    const std::filesystem::path &file = files[given++];
    return InputRow{given,
                    {{"id", Json::parse(quoteJson(file.string()))},
                     {fieldOfMedium(medium), (folder / file).string()}}};
  }

  std::string name() const override { return input.string(); }

  std::optional<double> fractionRead() const override {
    return static_cast<double>(given) / static_cast<double>(files.size());
  }

  bool reads(const std::filesystem::path &other) const override {
    std::error_code absent;
    return isMediaFile(other, medium) && std::ranges::any_of(files, [&](const auto &file) {
             return std::filesystem::equivalent(folder / file, other, absent);
           });
  }

private:
  std::filesystem::path input, folder;
  Medium medium;
  std::vector<std::filesystem::path> files;
  size_t given = 0;
};

/// Whether a file holds one JSON array, which no line of JSON Lines starts.
bool startsJsonArray(const std::filesystem::path &path) {
  std::error_code absent;
  if (extensionOf(path) != ".json" || !std::filesystem::is_regular_file(path, absent))
    return false;
  std::optional<Line> first = LineReader(path).next();
  return first && (first->tooLong || trimmed(first->text).starts_with('['));
}

} // namespace

std::unique_ptr<RowSource> RowSource::open(const std::filesystem::path &path,
                                           const InputShape &shape) {
  std::error_code absent;
  bool isFolder = path != "-" && std::filesystem::is_directory(path, absent);
  if (std::optional<Medium> medium = mediumOf(shape.kind);
      medium && (isFolder || isMediaFile(path, *medium)))
    return std::make_unique<MediaRows>(path, *medium, isFolder);
  if (std::string extension = extensionOf(path);
      extension == ".csv" || extension == ".tsv" || startsJsonArray(path))
    return std::make_unique<TableRows>(path, shape);
  return std::make_unique<StreamedRows>(path, shape);
}

} // namespace kiln
