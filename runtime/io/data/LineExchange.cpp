// Echoes ids, reports bad lines in place, and resumes a partial output.
#include "runtime/io/data/LineExchange.h"

#include "runtime/base/Json.h"
#include "runtime/io/data/Row.h"

namespace kiln {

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
