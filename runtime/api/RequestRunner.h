// Runs requests that have the same options through one task.
#pragma once

#include "runtime/api/RowRequest.h"
#include "runtime/tasks/Task.h"

#include <deque>

namespace kiln {

class RequestRunner {
public:
  /// `given` overrides `defaults`. The model must outlive this.
  RequestRunner(TaskModel &model, RunOptions defaults, Json given);

  const Json &given() const { return givenOptions; }

  void admit(RowRequest rowRequest, ReplyCallback deliver);

  /// Replies to every admitted request, even after a failure. Whenever it runs out of rows it calls
  /// `admitMore`, which returns whether it admitted a request.
  void run(const std::function<bool()> &admitMore);

private:
  struct PendingRequest {
    RowRequest rowRequest;
    ReplyCallback deliver;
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
  /// New rows are taken from the last request, and finished rows belong to the first.
  std::deque<PendingRequest> open;
};

} // namespace kiln
