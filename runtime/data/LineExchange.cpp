// Echoes ids, reports bad lines in place, and resumes a partial output.
#include "runtime/data/LineExchange.h"

#include "runtime/base/Json.h"
#include "runtime/data/Row.h"
#include "runtime/data/RowSource.h"

namespace kiln {

std::string replyLine(std::string_view id, std::string_view fields) {
  if (id.empty())
    return fmt::format("{{{}}}", fields);
  return fmt::format("{{\"id\": {}, {}}}", id, fields);
}

std::string errorLine(std::string_view id, uint64_t line, std::string_view error) {
  return replyLine(id, fmt::format(R"("line": {}, "error": {})", line, quoteJson(error)));
}

/// The row, or null for a line that holds none.
static Json rowOrNull(const Line &line) {
  try {
    return parseRow(line);
  } catch (const Error &) {
    return nullptr;
  }
}

LineExchange::LineExchange(const std::filesystem::path &input, const std::filesystem::path &output,
                           bool resume, const InputShape &shape)
    : rows(input, shape, output), writer(output, resume) {
  if (resume)
    skipAnswered(partialPathOf(output));
  // Between two pipes Kiln is a server, whose rate says nothing and whose messages may go unread.
  std::error_code ignored;
  if (!writer.isTerminal() &&
      (writer.isRegularFile() || std::filesystem::is_regular_file(input, ignored)))
    rows.showProgress();
}

void LineExchange::skipAnswered(const std::filesystem::path &partial) {
  LineReader earlier(partial, SIZE_MAX);
  uint64_t count = 0;
  while (std::optional<Line> answered = earlier.next()) {
    Json answer = rowOrNull(*answered);
    std::optional<InputRow> row = rows.source().next(/*wait=*/true);
    if (!row || answer.is_null() || idOfRow(answer) != idOfRow(row->fields))
      throw badInput("{}:{}: this is no answer to the same line of '{}'; give the input of the "
                     "earlier run, or start afresh without --resume",
                     partial.string(), answered->number, rows.source().name());
    if (answer.contains("error") && answer["error"].is_string())
      rows.noteBad({.line = row->line, .error = answer["error"]});
    ++count;
  }
  if (count > 0)
    inform(fmt::format("resuming after the {} lines of '{}'", count, partial.string()));
}

void LineExchange::reply(const Ticket &ticket, std::string_view fields) {
  writer.write(ticket.error.empty() ? replyLine(ticket.id, fields)
                                    : errorLine(ticket.id, ticket.line, ticket.error));
  rows.close(ticket);
}

void LineExchange::finish() {
  writer.commit();
  rows.finish(R"(an "error")");
}

} // namespace kiln
