// Makes a job of each row, and writes what the job gives.
#include "runtime/tasks/LineRun.h"

#include "runtime/data/Cells.h"
#include "runtime/data/LineExchange.h"
#include "runtime/data/MatrixWriter.h"
#include "runtime/data/RowSource.h"
#include "runtime/tasks/LoadedModel.h"
#include "runtime/tasks/Scores.h"

#include <cmath>
#include <utility>

namespace kiln {

using Reply = std::function<void(const Ticket &, const Request &, Outputs)>;

static void answerRows(Task &task, Tickets &tickets, LoadedModel &model, const Reply &reply) {
  task.run(model, [&](bool wait) -> std::optional<Job> {
    Request request;
    std::optional<Ticket> ticket = tickets.next(
        wait, [&](const auto &row, std::string_view where) { request = task.prepare(row, where); });
    if (!ticket)
      return std::nullopt;
    std::vector<Sequence> sequences = std::move(request.sequences);
    return Job{std::move(sequences),
               std::bind_front(std::cref(reply), *ticket, std::move(request))};
  });
  task.endRows(tickets.source().name());
}

/// Whether the model gives this vector for the row, but for rounding.
static bool reproduces(Task &task, Forward &forward, const Json &row, std::span<const float> kept) {
  double error = 0, size = 0;
  std::optional<Job> job = Job{task.prepare(row, "").sequences, [&](Outputs outputs) {
                                 for (size_t i = 0; i < kept.size(); ++i) {
                                   error += std::pow(outputs[0][i] - kept[i], 2);
                                   size += std::pow(kept[i], 2);
                                 }
                               }};
  forward.run([&](bool) { return std::exchange(job, std::nullopt); });
  constexpr double squaredRounding = 1e-3;
  return error <= squaredRounding * size;
}

/// A matrix holds no ids, so its last vector is computed again to show that it is this input's.
static void skipKeptRows(Task &task, Tickets &tickets, Forward &forward,
                         const MatrixWriter &matrix) {
  auto foreign = [&] {
    return badInput(
        "'{}' does not hold the embeddings of '{}'; give the input, artifact and --prompt "
        "of the earlier run, or start afresh without --resume",
        matrix.partialPath().string(), tickets.source().name());
  };
  Json lastRow;
  std::vector<float> lastVector;
  matrix.forEachKeptRow([&](std::span<const float> kept) {
    std::optional<InputRow> row = tickets.source().next(/*wait=*/true);
    if (!row || (!row->error.empty() && !std::isnan(kept.front())))
      throw foreign();
    if (std::isnan(kept.front()))
      return tickets.noteBad({.line = row->line, .error = "the earlier run could not use it"});
    lastRow = std::move(row->fields);
    lastVector.assign(kept.begin(), kept.end());
  });
  if (!lastVector.empty() &&
      (!lastRow["text"].is_string() || !reproduces(task, forward, lastRow, lastVector)))
    throw foreign();
  if (matrix.rows() > 0)
    inform(fmt::format("resuming after the {} rows of '{}'", matrix.rows(),
                       matrix.partialPath().string()));
}

static void writeMatrix(Task &task, const InputShape &shape, LoadedModel &model,
                        const RunOptions &options) {
  Forward &forward = model.forward();
  if (!model.program().model->embedding || !forward.isPooled())
    throw badInput("a .npy --output holds one embedding for each line, which needs an artifact for "
                   "feature-extraction with pooling; name a .jsonl file instead");
  Tickets tickets(options.input, shape, options.output);
  MatrixWriter matrix(options.output, forward.outputWidth(), options.resume);
  skipKeptRows(task, tickets, forward, matrix);
  tickets.showProgress();

  const std::vector<float> missing(forward.outputWidth(), NAN);
  answerRows(task, tickets, model, [&](const Ticket &ticket, const Request &, Outputs outputs) {
    constexpr uint64_t maxWarnings = 10;
    if (ticket.error.empty())
      requireFinite(outputs.front());
    else if (tickets.badCount() < maxWarnings)
      warn(fmt::format("{}:{}: {}", tickets.source().name(), ticket.line, ticket.error));
    matrix.write(ticket.error.empty() ? outputs.front() : missing);
    tickets.close(ticket);
  });
  matrix.commit();
  tickets.finish("a row of NaN");
}

void runLines(Task &task, const InputShape &shape, LoadedModel &model, const RunOptions &options) {
  if (extensionOf(options.output) == ".npy")
    return writeMatrix(task, shape, model, options);
  LineExchange lines(options.input, options.output, options.resume, shape);
  answerRows(task, lines.tickets(), model,
             [&](const Ticket &ticket, const Request &request, Outputs outputs) {
               lines.reply(ticket, request.answer ? request.answer(outputs) : "");
             });
  lines.finish();
}

} // namespace kiln
