// /predict, which answers Kiln's own rows as `kiln run` does, or passes a body with `inputs` to
// TEI's route of the same name.
#include "runtime/io/data/Row.h"
#include "runtime/io/media/MediaFile.h"
#include "tools/serve/Routes.h"

namespace kiln {

/// Resolves the row's image or audio path, if it has one, inside `directory`. A path outside it
/// becomes the row's error.
static void resolveMediaPath(InputRow &given, Modality modality,
                             const std::filesystem::path &directory) {
  Json &row = given.fields;
  const char *field = fieldOfModality(modality);
  if (!row.contains(field) || !row[field].is_string() || isDataUrl(textOf(row, field)))
    return;
  const std::string &name = textOf(row, field);
  // A missing file gets the same error as one outside the directory, so that clients cannot probe
  // for files.
  std::error_code absent;
  std::filesystem::path path = std::filesystem::canonical(directory / name, absent);
  if (directory.empty() || absent || *path.lexically_relative(directory).begin() == "..")
    given.error = fmt::format(
        "{:.200} is not a file in the server's --media_dir; send the file as a data URL",
        quoteJson(name));
  else
    row[field] = path.string();
}

/// A row's `model` chooses among several models. With one it may be the row's own data.
static void findModelName(RouteRequest &request, std::span<const InputRow> rows) {
  if (request.models.all().size() == 1)
    return;
  for (const InputRow &row : rows) {
    if (!hasField(row.fields, "model"))
      continue;
    const std::string &name = textOf(row.fields, "model");
    if (request.modelName &&
        &request.models.named(name) != &request.models.named(*request.modelName))
      throw badInput("the request names more than one model");
    request.modelName = name;
  }
}

Call planPredict(RouteRequest &request) {
  RowRequest rows = splitRowRequest(request.text, "the body", [&](size_t count) {
    if (count > 0)
      request.checkRowCount(count, "rows");
  });
  if (!rows.isArray && rows.rows.front().fields.contains("inputs")) {
    request.dialect = Dialect::Tei;
    request.body = std::move(rows.rows.front().fields);
    return planTeiPredict(request);
  }
  findModelName(request, rows.rows);
  ServedModel &model = request.choose({});
  InputKind kind = model.shared.inputKind();
  renameToTaskFields(rows, kind);
  for (InputRow &row : rows.rows) {
    if (std::optional<Modality> modality = modalityOf(kind))
      resolveMediaPath(row, *modality, request.options.mediaDir);
    if (!request.options.autoTruncate && row.error.empty() && !hasField(row.fields, "truncate"))
      row.fields["truncate"] = false;
  }
  bool isArray = rows.isArray;
  return {.model = &model, .request = std::move(rows), .render = [isArray](auto replies) {
            return joinReplies(replies, isArray);
          }};
}

} // namespace kiln
