// Makes a job of each row, and writes what the job gives.
#include "runtime/tasks/LineRun.h"

#include "runtime/device/Cores.h"
#include "runtime/io/data/Cells.h"
#include "runtime/io/data/LineExchange.h"
#include "runtime/io/data/MatrixWriter.h"
#include "runtime/io/hub/SourceRecord.h"
#include "runtime/pef/Checksum.h"
#include "runtime/tasks/LoadedModel.h"
#include "runtime/tasks/Scores.h"

#include <cmath>
#include <utility>

namespace kiln {

using Reply = std::function<void(const Ticket &, const Request &, Outputs)>;

static void answerRows(Task &task, Tickets &tickets, LoadedModel &model, const Reply &reply) {
  Reply checked = [&](const Ticket &ticket, const Request &request, Outputs outputs) {
    model.artifact().requireUnchanged();
    reply(ticket, request, outputs);
  };
  task.run(model, [&](bool wait) -> std::optional<Job> {
    Request request;
    std::optional<Ticket> ticket = tickets.next(
        wait, [&](const auto &row, std::string_view where) { request = task.prepare(row, where); });
    if (!ticket)
      return std::nullopt;
    std::vector<Sequence> sequences = std::move(request.sequences);
    return Job{std::move(sequences),
               std::bind_front(std::cref(checked), *ticket, std::move(request))};
  });
  task.endRows(tickets.source().name());
}

static JobIdentity identifyJob(const LoadedModel &model, const RunOptions &options) {
  JobIdentity identity{
      {"another artifact", model.artifact().fingerprint()},
      {"other flags", pef::checksum(std::as_bytes(std::span(options.answerFlags)))}};
  std::vector<uint64_t> bound;
  if (options.hub.record)
    for (const auto &[name, path] : options.hub.record->files)
      bound.push_back(pef::checksumOfFile(path, availableCores()).value_or(0));
  identity["another checkpoint or tokenizer"] = pef::checksum(std::as_bytes(std::span(bound)));
  if (std::optional<uint64_t> input = pef::checksumOfFile(options.input, availableCores()))
    identity["another input"] = *input;
  return identity;
}

static void writeMatrix(Task &task, Tickets &tickets, LoadedModel &model,
                        const OutputRequest &output) {
  size_t width = model.forward().outputWidth();
  MatrixWriter matrix(output, width);
  if (const std::optional<PartialFile> &file = matrix.partialFile())
    tickets.resume(*file, [&](uint64_t row) {
      return matrix.isKeptRowMissing(row) ? "the earlier run could not use it" : "";
    });
  tickets.showProgress();

  const std::vector<float> missing(width, NAN);
  answerRows(task, tickets, model, [&](const Ticket &ticket, const Request &, Outputs outputs) {
    constexpr uint64_t maxWarnings = 10;
    if (ticket.error.empty())
      requireFinite(outputs.front());
    else if (tickets.badCount() < maxWarnings)
      warn(fmt::format("{}: {}", tickets.source().placeOf(ticket.line), ticket.error));
    matrix.write(ticket.error.empty() ? outputs.front() : missing, ticket.hash);
    tickets.close(ticket);
  });
  matrix.commit();
  tickets.finish("a row of NaN");
}

void runLines(Task &task, InputKind kind, LoadedModel &model, const RunOptions &options) {
  bool isMatrix = extensionOf(options.output) == ".npy";
  if (isMatrix && (!model.program().model->embedding || !model.forward().isPooled()))
    throw badInput("a .npy --output holds one embedding for each line, which needs an artifact for "
                   "feature-extraction with pooling; name a .jsonl file instead");
  Tickets tickets(options.input, kind, options.data);
  OutputRequest output{options.output, options.resume, [&] { return identifyJob(model, options); }};
  if (isMatrix)
    return writeMatrix(task, tickets, model, output);
  LineExchange lines(tickets, output);
  answerRows(task, tickets, model,
             [&](const Ticket &ticket, const Request &request, Outputs outputs) {
               lines.reply(ticket, request.answer ? request.answer(outputs) : "");
             });
  lines.finish();
}

} // namespace kiln
