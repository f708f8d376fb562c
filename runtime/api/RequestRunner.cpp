// A bad row fails only itself. Any other error in a row fails its request, and an error in the
// model fails all pending requests.
#include "runtime/api/RequestRunner.h"

#include "runtime/api/JsonOptions.h"
#include "runtime/base/Error.h"
#include "runtime/io/data/Row.h"
#include "runtime/io/data/RowTracker.h"
#include "runtime/tasks/Scores.h"
#include "runtime/tasks/TaskModel.h"

#include <utility>

namespace kiln {

/// Whether a row's size says little about its work.
static bool isOpaque(const InputRow &row, InputKind kind) {
  return modalityOf(kind) || row.fields.contains("candidate_labels");
}

bool isShortRequest(const RowRequest &rowRequest, InputKind kind) {
  // About 256 tokens of English. A row costs some tokens even if it has no text.
  constexpr uint64_t maxBytes = 1024, bytesPerRow = 16;
  uint64_t bytes = 0;
  for (const InputRow &row : rowRequest.rows) {
    bytes += bytesPerRow + textBytesOf(row.fields);
    if (bytes > maxBytes || isOpaque(row, kind))
      return false;
  }
  return true;
}

RequestRunner::RequestRunner(TaskModel &model, RunOptions defaults, Json given)
    : model(model), givenOptions(std::move(given)), options(std::move(defaults)),
      kind(findTask(model.program().model->task)) {
  readAnswerOptions(givenOptions, kind.name, options);
  model.requireTrainedWeights();
  model.loadTokenizer();
  task = kind.create(model, options);
  task->requireAnswers();
}

void RequestRunner::admit(RowRequest rowRequest, ReplyCallback deliver) {
  if (rowRequest.rows.empty())
    return deliver({}, nullptr);
  bool isShort = isShortRequest(rowRequest, kind.input);
  auto added = pending.insert(pending.end(), {std::move(rowRequest), std::move(deliver), isShort});
  shortRequests += isShort;
  warns |= !added->rowRequest.wantsOutputs;
  if (isShort)
    shortQueue.push_back(added);
  else
    longQueue.emplace(clock, added);
  hasShort = !shortQueue.empty();
}

/// A client's image may be far larger than its file, so images are decoded one at a time.
bool RequestRunner::hasLightRowNext(const PendingRequest &owner) const {
  return !owner.isShort && !owner.open && !modalityOf(kind.input) &&
         isLightRow(owner.rowRequest.rows[owner.replies.size()].fields, kind.input);
}

bool RequestRunner::canGoOn(const PendingRequest &owner) const {
  constexpr uint64_t maxOpenBytes = 64 << 20;
  return owner.open || owner.isStopped() || openBytes <= maxOpenBytes || hasLightRowNext(owner);
}

std::shared_ptr<RequestRunner::OpenRow> RequestRunner::takeRow(PendingRequest &owner) {
  size_t index = owner.replies.size();
  InputRow input = std::move(owner.rowRequest.rows[index]);
  RowReply &reply = owner.replies.emplace_back();
  reply.start = std::chrono::steady_clock::now();
  reply.id = idOfRow(input.fields);
  return std::make_shared<OpenRow>(
      OpenRow{index,
              {std::move(input.fields), fmt::format("row {}", index + 1), std::move(input.error),
               owner.rowRequest.wantsOutputs}});
}

std::vector<Sequence> RequestRunner::prepare(OpenRow &row) {
  auto start = std::chrono::steady_clock::now();
  std::vector<Sequence> sequences;
  try {
    sequences = row.work.prepare(*task);
  } catch (const std::exception &) {
    row.failure = std::current_exception();
  }
  preparingMicroseconds +=
      (std::chrono::steady_clock::now() - start) / std::chrono::microseconds(1);
  return sequences;
}

void RequestRunner::answer(OpenRow &row, Outputs outputs) {
  try {
    row.work.answer(outputs);
    requireFinite(row.work.values);
  } catch (const std::exception &) {
    row.failure = std::current_exception();
  }
}

void RequestRunner::openRow(PendingRequest &owner) {
  OpenRow &row = *(owner.open = takeRow(owner));
  row.sequences = prepare(row);
  // A token's id, type and offsets, and the logits that wait for the rest of the row.
  constexpr uint64_t bytesPerToken = 48;
  for (const Sequence &sequence : row.sequences)
    row.bytes += sequence.ids.size() * bytesPerToken + sequence.signal.size() * sizeof(float);
  row.outputs.resize(row.sequences.size());
  openBytes += row.bytes;
}

void RequestRunner::closeRow(PendingRequest &owner) {
  if (std::shared_ptr<OpenRow> row = std::move(owner.open))
    openBytes -= row->bytes;
}

/// The row's tokens are not known yet, so it is charged for an estimate.
Job RequestRunner::takeWholeRow(Handle owner) {
  constexpr uint64_t bytesPerToken = 4, specialTokens = 2;
  std::shared_ptr<OpenRow> row = takeRow(*owner);
  turnTokens += std::min<uint64_t>(textBytesOf(row->work.fields) / bytesPerToken + specialTokens,
                                   model.maxSeqLength());
  return {.finish =
              [this, owner, row](Outputs) {
                finishRow(*owner, *row);
                endJob(owner);
              },
          .prepare = [this, row] { return prepare(*row); },
          .digest = [row](Outputs outputs) { answer(*row, outputs); }};
}

Job RequestRunner::takeSequence(Handle owner) {
  if (!owner->open)
    openRow(*owner);
  std::shared_ptr<OpenRow> row = owner->open;
  Job job{.finish = [this, owner, row, part = row->started](Outputs outputs) {
    if (!outputs.empty())
      row->outputs[part] = outputs.front();
    if (++row->finished >= row->outputs.size() && !owner->isStopped()) {
      answer(*row, row->outputs);
      finishRow(*owner, *row);
    }
    endJob(owner);
  }};
  if (row->started < row->outputs.size())
    turnTokens += job.sequences.emplace_back(std::move(row->sequences[row->started])).ids.size();
  if (++row->started >= row->outputs.size())
    closeRow(*owner);
  return job;
}

std::optional<Job> RequestRunner::takeJob(Handle owner) {
  if (owner->isStopped())
    return std::nullopt;
  Job job = hasLightRowNext(*owner) ? takeWholeRow(owner) : takeSequence(owner);
  job.isCancelled = owner->rowRequest.isCancelled.get();
  ++turnTokens;
  ++owner->runningJobs;
  runningLongJobs += !owner->isShort;
  return job;
}

std::optional<Job> RequestRunner::takeShortJob() {
  std::optional<Job> job;
  while (!job && !shortQueue.empty()) {
    auto owner = shortQueue.front();
    job = takeJob(owner);
    if (job && owner->hasWork())
      break;
    shortQueue.pop_front();
    retire(owner);
  }
  hasShort = !shortQueue.empty();
  return job;
}

std::optional<Job> RequestRunner::takeLongJob() {
  std::optional<Job> job;
  while (!job && !longQueue.empty()) {
    auto next =
        std::ranges::find_if(longQueue, [&](auto &entry) { return canGoOn(*entry.second); });
    if (next == longQueue.end())
      break;
    auto [time, owner] = *next;
    longQueue.erase(next);
    clock = std::max(clock, time);
    uint64_t before = turnTokens;
    job = takeJob(owner);
    if (job && owner->hasWork())
      longQueue.emplace(time + turnTokens - before, owner);
    else
      retire(owner);
  }
  return job;
}

void RequestRunner::finishRow(PendingRequest &owner, OpenRow &row) {
  if (!owner.failure)
    owner.failure = row.failure;
  if (owner.isStopped())
    return;
  RowReply &reply = owner.replies[row.index];
  reply.error = std::move(row.work.error);
  reply.tokens = row.work.tokens;
  reply.isTruncated = row.work.isTruncated;
  reply.output = std::move(row.work.values);
  reply.fields = std::move(row.work.members);
  try {
    if (owner.rowRequest.checkReply)
      owner.rowRequest.checkReply(row.index, reply);
  } catch (const std::exception &) {
    owner.failure = std::current_exception();
  }
}

void RequestRunner::endJob(Handle owner) {
  --owner->runningJobs;
  runningLongJobs -= !owner->isShort;
  deliverIfDone(owner);
}

void RequestRunner::retire(Handle owner) {
  closeRow(*owner);
  owner->isQueued = false;
  deliverIfDone(owner);
}

void RequestRunner::deliverIfDone(Handle owner) {
  if (owner->isQueued || owner->runningJobs > 0)
    return;
  if (!owner->failure && *owner->rowRequest.isCancelled)
    owner->failure = std::make_exception_ptr(Error(ExitStatus::Interrupted, "interrupted"));
  if (owner->isShort) {
    --shortRequests;
    preparingMicroseconds = 0;
  }
  owner->deliver(std::move(owner->replies), owner->failure);
  pending.erase(owner);
}

void RequestRunner::run(const std::function<bool(uint64_t tokens)> &poll,
                        const std::atomic<bool> &hasArrivals) {
  turnTokens = 0;
  auto nextJob = [&](bool) -> std::optional<Job> {
    if (!poll(turnTokens))
      return std::nullopt;
    // Filling a micro-batch takes long if the rows are large and have few tokens.
    bool yields = shortRequests > 0 && preparingMicroseconds > 1000;
    std::optional<Job> job = yields ? std::nullopt : takeLongJob();
    // Short jobs never queue behind long ones.
    return job || runningLongJobs > 0 ? std::move(job) : takeShortJob();
  };
  auto nextUrgentJob = [&] {
    poll(turnTokens);
    return runningLongJobs > 0 ? takeShortJob() : std::nullopt;
  };
  try {
    task->run(model, nextJob, {[&] { return hasArrivals || hasShort; }, nextUrgentJob});
    task->endRows(std::exchange(warns, false) ? "the input" : "");
  } catch (const std::exception &) {
    shortQueue.clear();
    longQueue.clear();
    hasShort = false;
    shortRequests = runningLongJobs = openBytes = 0;
    for (; !pending.empty(); pending.pop_front())
      pending.front().deliver({}, std::current_exception());
  }
}

} // namespace kiln
