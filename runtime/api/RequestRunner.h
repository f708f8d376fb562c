// Runs requests that have the same options through one task, and shares the model fairly among
// them.
//
// Long requests take turns, so that each gets an equal share of the tokens. A turn is a light row,
// which any thread prepares, or one sequence of a heavy row. Short ones run in order, and while a
// long one has work they pass it as urgent jobs.
#pragma once

#include "runtime/api/RowRequest.h"
#include "runtime/tasks/RowWork.h"

#include <list>
#include <map>

namespace kiln {

/// Whether a request is small enough to pass others.
bool isShortRequest(const RowRequest &rowRequest, InputKind kind);

class RequestRunner {
public:
  /// `given` overrides `defaults`. The model must outlive this.
  RequestRunner(TaskModel &model, RunOptions defaults, Json given);

  const Json &given() const { return givenOptions; }
  bool isIdle() const { return pending.empty(); }
  bool hasShortRequest() const { return hasShort; }

  void admit(RowRequest rowRequest, ReplyCallback deliver);

  /// Runs until it is idle, or until `poll` says that its turn is over. `poll` gets the tokens of
  /// this turn so far, and may admit requests. `hasArrivals` says that it would.
  void run(const std::function<bool(uint64_t tokens)> &poll, const std::atomic<bool> &hasArrivals);

private:
  struct OpenRow {
    size_t index;
    RowWork work;
    /// Any error but that of a bad row.
    std::exception_ptr failure;
    /// The rest is for a row whose sequences are separate jobs.
    std::vector<Sequence> sequences;
    std::vector<std::vector<float>> outputs;
    size_t started = 0, finished = 0;
    uint64_t bytes = 0;
  };

  struct PendingRequest {
    RowRequest rowRequest;
    ReplyCallback deliver;
    bool isShort;
    /// One for each row that was opened.
    std::vector<RowReply> replies;
    /// The last of those, while some of its sequences have not started.
    std::shared_ptr<OpenRow> open;
    size_t runningJobs = 0;
    bool isQueued = true;
    std::exception_ptr failure;

    bool hasWork() const { return open || replies.size() < rowRequest.rows.size(); }
    bool isStopped() const { return failure || *rowRequest.isCancelled; }
  };
  using Handle = std::list<PendingRequest>::iterator;

  std::optional<Job> takeLongJob();
  std::optional<Job> takeShortJob();
  /// Returns nothing if the request has stopped.
  std::optional<Job> takeJob(Handle owner);
  /// Whether the request's next job is a whole row, which any thread may prepare.
  bool hasLightRowNext(const PendingRequest &owner) const;
  /// False if the request has to open a row, and too much is open.
  bool canGoOn(const PendingRequest &owner) const;
  std::shared_ptr<OpenRow> takeRow(PendingRequest &owner);
  Job takeWholeRow(Handle owner);
  Job takeSequence(Handle owner);
  /// These two may run on many threads at once.
  std::vector<Sequence> prepare(OpenRow &row);
  static void answer(OpenRow &row, Outputs outputs);
  void openRow(PendingRequest &owner);
  void closeRow(PendingRequest &owner);
  static void finishRow(PendingRequest &owner, OpenRow &row);
  void endJob(Handle owner);
  /// Takes a request that has no more jobs to give.
  void retire(Handle owner);
  void deliverIfDone(Handle owner);

  TaskModel &model;
  const Json givenOptions;
  RunOptions options;
  TaskKind kind;
  std::unique_ptr<Task> task;

  std::list<PendingRequest> pending;
  std::list<Handle> shortQueue;
  std::atomic<bool> hasShort = false;
  /// By virtual time, which is the `clock` at a request's arrival plus the tokens that it has had.
  std::multimap<uint64_t, Handle> longQueue;
  uint64_t clock = 0;
  size_t shortRequests = 0, runningLongJobs = 0;
  /// The time spent on preparing rows since a short request was last answered.
  std::atomic<int64_t> preparingMicroseconds = 0;
  /// The memory of the open rows. A long context or a recording expands into many sequences.
  uint64_t openBytes = 0;
  uint64_t turnTokens = 0;
  /// Whether a request since the last warning leaves it to the runtime to report truncation.
  bool warns = false;
};

} // namespace kiln
