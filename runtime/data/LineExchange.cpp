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

static std::filesystem::path otherThanInput(const std::filesystem::path &output,
                                            const RowSource &reader) {
  if (!output.empty() && (reader.reads(output) || reader.reads(partialPathOf(output))))
    throw badInput("writing '{}' would destroy the input; choose another --output",
                   output.string());
  return output;
}

static std::string idOfRow(const Json &row) { return row.contains("id") ? row["id"].dump() : ""; }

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
    : reader(RowSource::open(input, shape)), writer(otherThanInput(output, *reader), resume) {
  if (resume)
    skipAnswered(partialPathOf(output));
  // Between two pipes Kiln is a server, whose rate says nothing and whose messages may go unread.
  std::error_code ignored;
  if (!writer.isTerminal() &&
      (writer.isRegularFile() || std::filesystem::is_regular_file(input, ignored)))
    progress.emplace("lines");
}

LineExchange::~LineExchange() = default;

void LineExchange::skipAnswered(const std::filesystem::path &partial) {
  LineReader earlier(partial, SIZE_MAX);
  uint64_t count = 0;
  while (std::optional<Line> answered = earlier.next()) {
    Json answer = rowOrNull(*answered);
    std::optional<InputRow> row = reader->next(/*wait=*/true);
    if (!row || answer.is_null() || idOfRow(answer) != idOfRow(row->fields))
      throw badInput("{}:{}: this is no answer to the same line of '{}'; give the input of the "
                     "earlier run, or start afresh without --resume",
                     partial.string(), answered->number, reader->name());
    if (answer.contains("error") && answer["error"].is_string())
      noteBadLine({.line = row->line, .error = answer["error"]});
    ++count;
  }
  fractionSkipped = reader->fractionRead().value_or(0);
  if (count > 0)
    inform(fmt::format("resuming after the {} lines of '{}'", count, partial.string()));
}

std::optional<Ticket> LineExchange::next(bool wait, const Accept &accept) {
  std::optional<InputRow> row = reader->next(wait);
  if (!row)
    return std::nullopt;
  Ticket ticket{row->line, idOfRow(row->fields), row->error};
  if (std::optional<double> fraction = reader->fractionRead())
    ticket.fractionRead = (*fraction - fractionSkipped) / (1 - fractionSkipped);
  try {
    if (row->error.empty())
      accept(row->fields, fmt::format("{}:{}", reader->name(), row->line));
  } catch (const Error &error) {
    if (error.status() != ExitStatus::BadInput)
      throw;
    ticket.error = error.what();
  }
  return ticket;
}

void LineExchange::noteBadLine(const Ticket &ticket) {
  if (badLines++ == 0)
    firstBad = ticket;
}

void LineExchange::reply(const Ticket &ticket, std::string_view fields) {
  if (ticket.error.empty()) {
    writer.write(replyLine(ticket.id, fields));
  } else {
    noteBadLine(ticket);
    writer.write(replyLine(ticket.id, fmt::format(R"("line": {}, "error": {})", ticket.line,
                                                  quoteJson(ticket.error))));
  }
  if (progress)
    progress->advance(1, ticket.fractionRead);
}

void LineExchange::finish() {
  progress.reset();
  writer.commit();
  if (badLines > 0)
    throw badInput("{}:{}: {} ({} bad {} in all; the output has an \"error\" for each)",
                   reader->name(), firstBad.line, firstBad.error, badLines,
                   badLines == 1 ? "line" : "lines");
}

} // namespace kiln
