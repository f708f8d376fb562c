// Turns an exception that a task throws for a row into that row's error, reports it in the row's
// place in the output, and resumes a partial output.
#include "runtime/io/data/RowTracker.h"

#include "runtime/base/Error.h"
#include "runtime/base/Json.h"
#include "runtime/io/data/Row.h"
#include "runtime/pef/Checksum.h"

namespace kiln {

std::string idOfRow(const Json &row) { return row.contains("id") ? idJson(row["id"]) : ""; }

RowTracker::RowTracker(const std::filesystem::path &input, InputKind kind,
                       const DataOptions &options)
    : reader(InputRows::open(input, kind, options)), modality(modalityOf(kind)) {}

uint64_t RowTracker::hashOf(const InputRow &row) const {
  std::vector<uint8_t> packed = Json::to_msgpack(row.fields);
  uint64_t hash = pef::checksum(std::as_bytes(std::span(packed))) + !row.error.empty();
  if (modality && row.error.empty() && row.fields.contains(fieldOfModality(*modality)))
    hash += pef::checksumOfFile(textOf(row.fields, fieldOfModality(*modality))).value_or(0);
  return hash;
}

void RowTracker::resume(const PartialFile &output,
                        const std::function<std::string(uint64_t)> &earlierError) {
  hashesRows = true;
  for (uint64_t index = 0; index < output.keptRows(); ++index) {
    std::optional<InputRow> row = reader->next(/*wait=*/true);
    if (!row || !output.answers(index, hashOf(*row)))
      throw badInput("row {} of '{}' was not produced from the same row of '{}'; give the input of "
                     "the earlier run, or start over without --resume",
                     index + 1, output.partialPath().string(), reader->name());
    if (std::string error = earlierError(index); !error.empty())
      noteBad({.line = row->line, .error = std::move(error)});
  }
  if (output.keptRows() > 0)
    inform(fmt::format("resuming after the {} rows of '{}'", output.keptRows(),
                       output.partialPath().string()));
}

void RowTracker::showProgress() {
  fractionSkipped = std::min(reader->fractionRead().value_or(0), 0.999);
  progress.emplace("lines");
}

std::optional<std::pair<PendingRow, Json>> RowTracker::read(bool wait) {
  std::optional<InputRow> row = reader->next(wait);
  if (!row)
    return std::nullopt;
  PendingRow pendingRow{row->line, idOfRow(row->fields), row->error};
  if (hashesRows)
    pendingRow.hash = hashOf(*row);
  if (std::optional<double> fraction = reader->fractionRead())
    pendingRow.fractionRead = (*fraction - fractionSkipped) / (1 - fractionSkipped);
  return std::pair(std::move(pendingRow), std::move(row->fields));
}

std::optional<PendingRow> RowTracker::next(bool wait, const Accept &accept) {
  auto row = read(wait);
  if (!row)
    return std::nullopt;
  auto &[pendingRow, fields] = *row;
  if (pendingRow.error.empty())
    pendingRow.error = catchBadInput([&] { accept(fields, reader->placeOf(pendingRow.line)); });
  return pendingRow;
}

void RowTracker::noteBad(const PendingRow &pendingRow) {
  if (badLines++ == 0)
    firstBad = pendingRow;
}

void RowTracker::close(const PendingRow &pendingRow) {
  if (!pendingRow.error.empty())
    noteBad(pendingRow);
  if (progress)
    progress->advance(1, pendingRow.fractionRead);
}

void RowTracker::finish(std::string_view mark) {
  progress.reset();
  if (badLines > 0)
    throw badInput("{}: {} ({} bad {} in all; the output has {} for each)",
                   reader->placeOf(firstBad.line), firstBad.error, badLines,
                   badLines == 1 ? "line" : "lines", mark);
}

std::string replyLine(std::string_view id, std::string_view fields) {
  if (id.empty())
    return fmt::format("{{{}}}", fields);
  return fmt::format("{{\"id\": {}, {}}}", id, fields);
}

std::string errorLine(std::string_view id, uint64_t line, std::string_view error) {
  return replyLine(id, fmt::format(R"("line": {}, "error": {})", line, quoteJson(error)));
}

ReplyWriter::ReplyWriter(RowTracker &rows, const OutputRequest &output)
    : rows(rows), writer(output) {
  if (const std::optional<PartialFile> &file = writer.partialFile()) {
    LineReader earlier(file->partialPath(), "", SIZE_MAX);
    rows.resume(*file, [&](uint64_t) -> std::string {
      Line line = earlier.nextLine().value_or(Line());
      if (!isJsonObject(line.text))
        throw badInput("{}:{}: this line is damaged; start over without --resume", earlier.name(),
                       line.number);
      Json error = parseLine(line)["error"];
      return error.is_string() ? error.get<std::string>() : "";
    });
  }
  // Between two pipes Kiln acts as a server, so a rate is meaningless and messages may go unread.
  if (!writer.isTerminal() && (writer.isRegularFile() || rows.source().fractionRead()))
    rows.showProgress();
}

void ReplyWriter::reply(const PendingRow &pendingRow, std::string_view fields) {
  writer.write(pendingRow.error.empty()
                   ? replyLine(pendingRow.id, fields)
                   : errorLine(pendingRow.id, pendingRow.line, pendingRow.error),
               pendingRow.hash);
  rows.close(pendingRow);
}

void ReplyWriter::finish() {
  writer.commit();
  rows.finish(R"(an "error")");
}

} // namespace kiln
