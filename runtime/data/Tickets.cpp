// Turns what a task throws for a row into that row's error.
#include "runtime/data/Tickets.h"

#include "runtime/base/Error.h"
#include "runtime/data/PartialFile.h"
#include "runtime/data/RowSource.h"

namespace kiln {

std::string idOfRow(const Json &row) { return row.contains("id") ? row["id"].dump() : ""; }

Tickets::Tickets(const std::filesystem::path &input, const InputShape &shape,
                 const std::filesystem::path &output)
    : reader(RowSource::open(input, shape)) {
  if (!output.empty() && (reader->reads(output) || reader->reads(partialPathOf(output))))
    throw badInput("writing '{}' would destroy the input; choose another --output",
                   output.string());
}

Tickets::~Tickets() = default;

void Tickets::showProgress() {
  fractionSkipped = reader->fractionRead().value_or(0);
  progress.emplace("lines");
}

std::optional<Ticket> Tickets::next(bool wait, const Accept &accept) {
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

void Tickets::noteBad(const Ticket &ticket) {
  if (badLines++ == 0)
    firstBad = ticket;
}

void Tickets::close(const Ticket &ticket) {
  if (!ticket.error.empty())
    noteBad(ticket);
  if (progress)
    progress->advance(1, ticket.fractionRead);
}

void Tickets::finish(std::string_view mark) {
  progress.reset();
  if (badLines > 0)
    throw badInput("{}:{}: {} ({} bad {} in all; the output has {} for each)", reader->name(),
                   firstBad.line, firstBad.error, badLines, badLines == 1 ? "line" : "lines", mark);
}

} // namespace kiln
