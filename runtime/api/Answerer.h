// Runs orders that have the same options through one task.
#pragma once

#include "runtime/api/RowOrder.h"
#include "runtime/tasks/Task.h"

#include <deque>

namespace kiln {

class Answerer {
public:
  /// `given` overrides `defaults`. The model must outlive this.
  Answerer(TaskModel &model, RunOptions defaults, Json given);

  const Json &given() const { return givenOptions; }

  void admit(RowOrder order, Delivery deliver);

  /// Delivers every order that is admitted, whatever fails. Whenever it runs out of rows it calls
  /// `admitMore`, which says whether it admitted an order.
  void run(const std::function<bool()> &admitMore);

private:
  struct OpenOrder {
    RowOrder order;
    Delivery deliver;
    /// One for each row that has become a job.
    std::vector<RowReply> replies;
    std::exception_ptr failure;
  };

  bool hasRowLeft() const;
  Job takeRow();
  void finishRow(size_t index, const Request &request, Outputs outputs);

  TaskModel &model;
  const Json givenOptions;
  RunOptions options;
  TaskKind kind;
  std::unique_ptr<Task> task;
  /// Rows are taken from the last, and finish in the first.
  std::deque<OpenOrder> open;
};

} // namespace kiln
