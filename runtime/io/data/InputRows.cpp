// Columns are mapped to fields once for a table with fixed columns, and row by row for JSON.
#include "runtime/io/data/InputRows.h"

#include "runtime/base/Error.h"
#include "runtime/io/data/Cells.h"
#include "runtime/io/data/ColumnSelection.h"
#include "runtime/io/data/Row.h"

#include <ranges>

namespace kiln {
namespace {

/// Each field of the task, and the column that fills it.
using FieldColumns = std::vector<std::pair<std::string, std::string>>;

/// Other servers and libraries accept these settings next to a text, and they change the result. A
/// table may also have data under such a name, and --text_column_names says that it has.
constexpr std::array<std::string_view, 15> usualSettings{"prompt_name",
                                                         "normalize",
                                                         "normalize_embeddings",
                                                         "dimensions",
                                                         "truncate",
                                                         "truncate_dim",
                                                         "truncation",
                                                         "truncation_direction",
                                                         "max_length",
                                                         "max_seq_length",
                                                         "raw_scores",
                                                         "top_k",
                                                         "parameters",
                                                         "aggregation_strategy",
                                                         "max_active_dims"};

void rejectPerRowSettings(const Columns &columns, InputKind kind, std::string_view remedy) {
  std::vector<const char *> followed = settingsOf(kind);
  auto reject = [&](std::string_view name) {
    if (std::optional<std::string> column = columns.find({name});
        column && std::ranges::count(followed, name) == 0)
      throw badInput("{} has '{}', a setting that this task does not support per row; remove it{}",
                     columns.owner(), *column, remedy);
  };
  std::ranges::for_each(usualSettings, reject);
  reject("candidate_labels");
}

FieldColumns findSettings(const Columns &columns, InputKind kind, const DataOptions &options) {
  FieldColumns settings;
  for (const char *setting : settingsOf(kind))
    if (std::optional<std::string> column = columns.find({setting});
        column && (options.textColumns.empty() || std::ranges::count(usualSettings, setting) == 0))
      settings.emplace_back(setting, *column);
  return settings;
}

FieldColumns textFields(std::span<const std::string> columns) {
  FieldColumns fields;
  for (const std::string &column : columns)
    fields.emplace_back(fields.empty() ? "text" : "text_pair", column);
  return fields;
}

/// Uses --text_column_names, or else the conventional names. A field without a column is left out.
FieldColumns findFields(const Columns &columns, InputKind kind, const DataOptions &options) {
  std::vector<std::string> named = requireNamedColumns(columns, options);
  FieldColumns fields;
  auto add = [&](const char *field, const std::optional<std::string> &column) {
    if (column)
      fields.emplace_back(field, *column);
  };
  if (std::optional<Modality> modality = modalityOf(kind)) {
    add(fieldOfModality(*modality), findMediaColumn(columns, options, *modality));
    for (const char *field : {"language", "task"})
      add(field,
          modality == Modality::Audio && named.empty() ? columns.find({field}) : std::nullopt);
  } else if (kind == InputKind::Questions) {
    add("question", named.empty() ? columns.find({"question"}) : named.front());
    add("context", named.empty() ? columns.find({"context"}) : named.back());
  } else {
    fields = textFields(named.empty() ? findConventionalTextColumns(columns) : named);
  }
  return fields;
}

Columns columnsOfRow(const Json &row) {
  std::vector<std::string> names;
  for (const auto &member : row.items())
    names.push_back(member.key());
  return Columns("the row", names);
}

void renameMembers(Json &row, const FieldColumns &fields) {
  Json renamed = Json::object();
  for (const auto &[field, column] : fields)
    renamed[field] = row[column];
  row.update(renamed);
}

class TableInput final : public InputRows {
public:
  TableInput(const std::filesystem::path &path, InputKind kind, DataOptions given)
      : kind(kind), modality(modalityOf(kind)), options(std::move(given)),
        table(Table::openInput({path, options}, kind == InputKind::Questions ? ""
                                                : modality ? fieldOfModality(*modality)
                                                           : "text")) {
    if (kind == InputKind::Questions && options.textColumns.size() == 1)
      throw badInput("--text_column_names takes two columns here: the question and the context");
    if (table.hasFixedColumns() && !table.columns().names().empty())
      chooseFixedColumns();
    else
      chooseOnlyField();
    // A pipe has no sample, so nothing is printed: its rows are requests, and standard error may go
    // unread.
    settings = findSettings(table.columns(), kind, options);
    if (FieldColumns fields = fixed.empty() ? fieldsOfSample() : fixed; !fields.empty()) {
      fields.insert(fields.end(), settings.begin(), settings.end());
      table.useFields(fields);
    }
    table.useAll();
  }

  std::optional<InputRow> next(bool wait) override {
    std::optional<TableRow> cells = table.next(wait);
    if (!cells)
      return std::nullopt;
    InputRow row{cells->line, Json::object()};
    if (std::string id = table.idOf(*cells); !id.empty())
      row.fields["id"] = Json::parse(id);
    else if (cells->cells.contains("id"))
      row.fields["id"] = cells->cells["id"];
    try {
      fill(row.fields, *cells);
    } catch (const Error &error) {
      row.error = error.what();
    }
    return row;
  }

  std::string name() const override { return table.name(); }
  std::string placeOf(uint64_t line) const override { return table.placeOf(line); }
  std::optional<double> fractionRead() const override { return table.fractionRead(); }

private:
  void chooseFixedColumns() {
    const Columns &columns = table.columns();
    checkSettings(columns);
    if (holdsTexts(kind)) {
      fixed = textFields(chooseTextColumns(table, options));
      return;
    }
    if (modality)
      requireMediaColumn(columns, options, *modality);
    fixed = findFields(columns, kind, options);
    if (!modality && fixed.size() < 2)
      throw badInput("{} needs the columns 'question' and 'context'; {}. Name the two with "
                     "--text_column_names",
                     columns.owner(), columns.describe());
  }

  /// If JSON rows have no field with a conventional name, use the only field besides the label and
  /// the id.
  void chooseOnlyField() {
    const Columns &columns = table.columns();
    bool hasConventionalName =
        columns.find({"text", "sentence", "sentence1", "question1", "premise"}).has_value();
    if (holdsTexts(kind) && options.textColumns.empty() && !columns.names().empty() &&
        !hasConventionalName)
      fixed = textFields(chooseTextColumns(table, options));
  }

  FieldColumns fieldsOfSample() const {
    for (const TableRow &row : table.sample())
      try {
        if (FieldColumns fields = findFields(columnsOfRow(row.cells), kind, options);
            !fields.empty())
          return fields;
      } catch (const Error &) {
        continue; // The error is reported when this row is read.
      }
    return {};
  }

  void checkSettings(const Columns &columns) const {
    if (options.textColumns.empty())
      rejectPerRowSettings(columns, kind,
                           ", or if it is data, name the columns to read with --text_column_names");
  }

  /// Caches the mapping, because nearly every row has the same keys as the previous one.
  const FieldColumns &fieldsOfRow(const Json &row) {
    if (!lastFields ||
        !std::ranges::equal(row.get_ref<const Json::object_t &>() | std::views::keys, lastKeys)) {
      Columns columns = columnsOfRow(row);
      checkSettings(columns);
      lastFields = findFields(columns, kind, options);
      settings = findSettings(columns, kind, options);
      lastKeys.assign(columns.names().begin(), columns.names().end());
    }
    return *lastFields;
  }

  void fill(Json &fields, TableRow &row) {
    if (!row.error.empty())
      throw badInput("{}", row.error);
    const FieldColumns &own = table.hasFixedColumns() ? fixed : fieldsOfRow(row.cells);
    // Pass the row on unchanged. The task reports the missing field and lists the present ones.
    if (own.size() < (kind == InputKind::Questions ? 2 : 1) && fixed.empty())
      return fields.update(row.cells);
    for (const auto &[field, column] : settings)
      if (const Json &cell = row.at(column); !table.hasFixedColumns() || cell != Json(""))
        fields[field] = cell;
    for (const auto &[field, column] : own.empty() ? fixed : own) {
      const Json &cell = row.at(column);
      bool isOptional = sameName(column, "text_pair") || field == "language" || field == "task";
      if (isOptional && (cell.is_null() || (modality && cell == Json(""))))
        continue;
      bool isFile = modality && !isOptional;
      // If each line is a request, the task checks the types itself.
      if (table.hasLines() && !cell.is_null() && !isFile)
        fields[field] = cell;
      else
        fields[field] = isFile ? mediaOfCell(cell, column, table) : textOfCell(cell, column);
    }
  }

  InputKind kind;
  std::optional<Modality> modality;
  DataOptions options;
  Table table;
  FieldColumns fixed, settings;
  std::vector<std::string> lastKeys;
  std::optional<FieldColumns> lastFields;
};

/// A row's id is its file's path inside the directory.
class MediaInput final : public InputRows {
public:
  MediaInput(const std::filesystem::path &path, Modality modality, bool isDirectory)
      : input(path), directory(isDirectory ? path : path.parent_path()), modality(modality),
        files(isDirectory ? listMedia(path, modality) : std::vector{path.filename()}) {}

  std::optional<InputRow> next(bool) override {
    if (given == files.size())
      return std::nullopt;
    const std::filesystem::path &file = files[given++];
    return InputRow{given,
                    {{"id", Json::parse(quoteJson(file.string()))},
                     {fieldOfModality(modality), (directory / file).string()}}};
  }

  std::string name() const override { return input.string(); }
  std::string placeOf(uint64_t line) const override { return fmt::format("{}:{}", name(), line); }

  std::optional<double> fractionRead() const override {
    return static_cast<double>(given) / static_cast<double>(files.size());
  }

private:
  std::filesystem::path input, directory;
  Modality modality;
  std::vector<std::filesystem::path> files;
  size_t given = 0;
};

} // namespace

void renameToTaskFields(Json &row, InputKind kind) {
  requireObject(row);
  Columns columns = columnsOfRow(row);
  rejectPerRowSettings(columns, kind, "");
  renameMembers(row, findSettings(columns, kind, {}));
  renameMembers(row, holdsTexts(kind)
                         ? textFields(findConventionalTextColumns(
                               columns, "remove it, or send a pair as `text` and `text_pair`"))
                         : findFields(columns, kind, {}));
}

std::unique_ptr<InputRows> InputRows::open(const std::filesystem::path &path, InputKind kind,
                                           const DataOptions &options) {
  if (std::optional<Modality> modality = modalityOf(kind);
      modality && (isMediaDirectory(path) || isMediaFile(path, *modality)))
    return std::make_unique<MediaInput>(path, *modality, isMediaDirectory(path));
  return std::make_unique<TableInput>(path, kind, options);
}

} // namespace kiln
