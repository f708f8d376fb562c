// A loaded artifact that many threads share: what the C interface, Python and the server stand on.
//
// One thread of its own makes every use of the model, in the order of the calls. It feeds the rows
// of waiting orders to the task as `kiln run` feeds it lines, so those that wait together share
// micro-batches, and a lone one waits for no timer.
#pragma once

#include "runtime/api/RowOrder.h"
#include "runtime/tasks/RunOptions.h"

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

namespace kiln {

class Answerer;
class Artifact;
class TaskModel;

class SharedModel {
public:
  /// The options that shape answers are the defaults of every order. The model stays the same if
  /// its file is written over.
  explicit SharedModel(RunOptions options);
  /// Finishes the orders that were submitted.
  ~SharedModel();

  const RunOptions &options() const { return defaults; }
  const Artifact &artifact() const { return *file; }
  InputKind inputKind() const;
  Json describe() const;
  /// The micro-batches so far.
  uint64_t batchCount() const;
  /// Whether this process is a child that inherited the model, and so none of its threads.
  bool isForked() const;

  /// Returns at once. `deliver` is called once, on another thread.
  void submit(RowOrder order, Delivery deliver);

  /// Submits, waits, and throws what the order failed with. While it waits it asks `shouldStop`
  /// several times a second, and if that says so, cancels the order and throws at once.
  std::vector<RowReply> answer(RowOrder order, const std::function<bool()> &shouldStop = nullptr);

  /// Waits until `work` has had the model to itself, and throws what it threw.
  void withModel(const std::function<void(TaskModel &)> &work);

private:
  /// An order, or else `work`.
  struct Errand {
    RowOrder order;
    Delivery deliver;
    const std::function<void(TaskModel &)> *work = nullptr;
  };

  void enqueue(Errand errand);
  std::vector<RowReply> await(Errand errand, const std::function<bool()> &shouldStop = nullptr);
  /// Nothing once the destructor has begun.
  std::optional<Errand> waitForErrand();
  /// The next errand, if it is an order with these options.
  std::optional<Errand> takeOrderWith(const Json &options);
  void serve();
  void carryOut(Errand errand);

  const RunOptions defaults;
  const int process;
  std::unique_ptr<Artifact> file;
  std::unique_ptr<TaskModel> model;
  /// For the options of the last order.
  std::unique_ptr<Answerer> answerer;

  std::mutex mutex;
  std::condition_variable arrived;
  std::deque<Errand> errands;
  bool isEnding = false;
  std::jthread worker;
};

} // namespace kiln
