// A loaded artifact that many threads share. The C API, Python and the server are built on it.
//
// One worker thread makes every use of the model. It feeds the rows of waiting requests to the task
// just as `kiln run` feeds it lines, so concurrent requests share micro-batches and a single
// request waits for no timer. Requests with different options need different tasks, which take
// turns.
#pragma once

#include "runtime/api/RequestRunner.h"

#include <condition_variable>
#include <deque>
#include <list>
#include <mutex>
#include <thread>

namespace kiln {

class Artifact;
class TaskModel;

class SharedModel {
public:
  /// The answer options in `options` are the defaults for every request. Overwriting the artifact's
  /// file does not affect the loaded model.
  explicit SharedModel(RunOptions options);
  /// Finishes the requests that were already submitted.
  ~SharedModel();

  const RunOptions &options() const { return defaults; }
  const Artifact &artifact() const { return *file; }
  InputKind inputKind() const;
  /// Other threads may use its tokenizer, once a request has been answered.
  const TaskModel &taskModel() const { return *model; }
  Json describe() const;
  /// The number of micro-batches run so far.
  uint64_t batchCount() const;
  /// See Device::requireUsable. It does not wait for the worker thread.
  void requireUsableDevice() const;
  /// Whether this process is a forked child, which inherited the model but none of its threads.
  bool isForked() const;

  /// Whether the request would pass long ones.
  bool isShort(const RowRequest &rowRequest) const;

  /// Returns at once. `deliver` is called once, on another thread.
  void submit(RowRequest rowRequest, ReplyCallback deliver);

  /// Submits a request, waits for the replies, and rethrows its failure. While waiting it polls
  /// `shouldStop` several times a second, and if that returns true, cancels the request and throws.
  std::vector<RowReply> answer(RowRequest rowRequest,
                               const std::function<bool()> &shouldStop = nullptr);

  /// Runs `work` with exclusive access to the model, after all earlier requests and before all
  /// later ones. Waits for it, and rethrows its exception.
  void withModel(const std::function<void(TaskModel &)> &work);

private:
  /// Either a request or `work`.
  struct WorkItem {
    RowRequest rowRequest;
    ReplyCallback deliver;
    const std::function<void(TaskModel &)> *work = nullptr;
  };

  void enqueue(WorkItem item);
  std::vector<RowReply> await(WorkItem item, const std::function<bool()> &shouldStop = nullptr);
  /// Returns nothing once the destructor has begun and the queue is empty.
  std::optional<WorkItem> waitForItem();
  /// Takes the next item if it is a request.
  std::optional<WorkItem> takeRequest();
  /// Runs `work`, or gives a request to its runner.
  void start(WorkItem item);
  /// Starts the requests that have arrived, and returns whether the first runner may go on.
  bool continuesTurn(uint64_t tokens);
  void serve();

  const RunOptions defaults;
  const int process;
  std::unique_ptr<Artifact> file;
  std::unique_ptr<TaskModel> model;
  /// In the order of their turns. Between turns only the last may be idle, as it is kept for reuse.
  std::list<RequestRunner> runners;

  std::mutex mutex;
  std::condition_variable arrived;
  std::deque<WorkItem> queue;
  std::atomic<bool> hasArrivals = false;
  bool isEnding = false;
  std::jthread worker;
};

} // namespace kiln
