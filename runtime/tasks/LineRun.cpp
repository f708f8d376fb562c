// Makes a job of each row, and writes what the job gives.
#include "runtime/tasks/LineRun.h"

#include "runtime/device/Cores.h"
#include "runtime/io/data/Cells.h"
#include "runtime/io/data/LineExchange.h"
#include "runtime/io/data/MatrixWriter.h"
#include "runtime/io/hub/SourceRecord.h"
#include "runtime/pef/Checksum.h"
#include "runtime/tasks/Scores.h"
#include "runtime/tasks/TaskModel.h"

#include <cmath>
#include <utility>

namespace kiln {

using Reply = std::function<void(const PendingRow &, const Request &, Outputs)>;

static void answerRows(Task &task, RowTracker &tracker, TaskModel &model, const Reply &reply) {
  Reply checked = [&](const PendingRow &pendingRow, const Request &request, Outputs outputs) {
    model.artifact().requireUnchanged();
    reply(pendingRow, request, outputs);
  };
  task.run(model, [&](bool wait) -> std::optional<Job> {
    Request request;
    std::optional<PendingRow> pendingRow = tracker.next(
        wait, [&](const auto &row, std::string_view where) { request = task.prepare(row, where); });
    if (!pendingRow)
      return std::nullopt;
    std::vector<Sequence> sequences = std::move(request.sequences);
    return Job{std::move(sequences),
               std::bind_front(std::cref(checked), *pendingRow, std::move(request))};
  });
  task.endRows(tracker.source().name());
}

static JobIdentity identifyJob(const TaskModel &model, const RunOptions &options) {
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

static void writeMatrix(Task &task, RowTracker &tracker, TaskModel &model,
                        const OutputRequest &output) {
  size_t width = model.forward().outputWidth();
  MatrixWriter matrix(output, width);
  if (const std::optional<PartialFile> &file = matrix.partialFile())
    tracker.resume(*file, [&](uint64_t row) {
      return matrix.isKeptRowMissing(row) ? "the earlier run could not use it" : "";
    });
  tracker.showProgress();

  const std::vector<float> missing(width, NAN);
  answerRows(
      task, tracker, model, [&](const PendingRow &pendingRow, const Request &, Outputs outputs) {
        constexpr uint64_t maxWarnings = 10;
        if (pendingRow.error.empty())
          requireFinite(outputs.front());
        else if (tracker.badCount() < maxWarnings)
          warn(fmt::format("{}: {}", tracker.source().placeOf(pendingRow.line), pendingRow.error));
        matrix.write(pendingRow.error.empty() ? outputs.front() : missing, pendingRow.hash);
        tracker.close(pendingRow);
      });
  matrix.commit();
  tracker.finish("a row of NaN");
}

void runLines(Task &task, InputKind kind, TaskModel &model, const RunOptions &options) {
  bool isMatrix = extensionOf(options.output) == ".npy";
  if (isMatrix && (!model.program().model->embedding || !model.forward().isPooled()))
    throw badInput("a .npy --output holds one embedding for each line, which needs an artifact for "
                   "feature-extraction with pooling; name a .jsonl file instead");
  RowTracker tracker(options.input, kind, options.data);
  OutputRequest output{options.output, options.resume, [&] { return identifyJob(model, options); }};
  if (isMatrix)
    return writeMatrix(task, tracker, model, output);
  LineExchange lines(tracker, output);
  answerRows(task, tracker, model,
             [&](const PendingRow &pendingRow, const Request &request, Outputs outputs) {
               lines.reply(pendingRow, request.answer ? request.answer(outputs) : "");
             });
  lines.finish();
}

} // namespace kiln
