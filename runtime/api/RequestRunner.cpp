// A bad row fails only itself. Any other error in a row fails its request, and an error in the
// model fails all pending requests.
#include "runtime/api/RequestRunner.h"

#include "runtime/api/JsonOptions.h"
#include "runtime/base/Error.h"
#include "runtime/io/data/RowTracker.h"
#include "runtime/tasks/Scores.h"
#include "runtime/tasks/TaskModel.h"

namespace kiln {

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
  open.push_back({std::move(rowRequest), std::move(deliver)});
}

bool RequestRunner::hasRowLeft() const {
  return !open.empty() && open.back().replies.size() < open.back().rowRequest.rows.size();
}

Job RequestRunner::takeRow() {
  PendingRequest &owner = open.back();
  size_t index = owner.replies.size();
  InputRow row = std::move(owner.rowRequest.rows[index]);
  RowReply &reply = owner.replies.emplace_back();
  Request request;
  try {
    reply.id = idOfRow(row.fields);
    reply.error = *owner.rowRequest.isCancelled ? "the call was interrupted" : row.error;
    if (reply.error.empty())
      request = task->prepare(row.fields, fmt::format("row {}", index + 1));
  } catch (const std::exception &error) {
    const auto *known = dynamic_cast<const Error *>(&error);
    reply.error = error.what();
    if (!known || known->status() != ExitStatus::BadInput)
      owner.failure = std::current_exception();
  }
  for (const Sequence &sequence : request.sequences)
    reply.tokens += sequence.ids.size();
  std::vector<Sequence> sequences = std::move(request.sequences);
  return {std::move(sequences),
          std::bind_front(&RequestRunner::finishRow, this, index, std::move(request))};
}

void RequestRunner::finishRow(size_t index, const Request &request, Outputs outputs) {
  PendingRequest &owner = open.front();
  RowReply &reply = owner.replies[index];
  try {
    if (owner.rowRequest.wantsOutputs && !outputs.empty())
      requireFinite(reply.output = outputs.front());
    else if (request.answer)
      reply.fields = request.answer(outputs);
  } catch (const std::exception &) {
    owner.failure = std::current_exception();
  }
  if (index + 1 < owner.rowRequest.rows.size())
    return;
  owner.deliver(std::move(owner.replies), owner.failure);
  open.pop_front();
}

void RequestRunner::run(const std::function<bool()> &admitMore) {
  try {
    task->run(model, [&](bool) -> std::optional<Job> {
      while (!hasRowLeft())
        if (!admitMore())
          return std::nullopt;
      return takeRow();
    });
    task->endRows("the input");
  } catch (const std::exception &) {
    for (; !open.empty(); open.pop_front())
      open.front().deliver({}, std::current_exception());
  }
}

} // namespace kiln
