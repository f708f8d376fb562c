// A bad row fails only itself. Any other error in a row fails its request, and an error in the
// model fails all pending requests.
#include "runtime/api/Answerer.h"

#include "runtime/api/JsonOptions.h"
#include "runtime/base/Error.h"
#include "runtime/io/data/RowTracker.h"
#include "runtime/tasks/Scores.h"
#include "runtime/tasks/TaskModel.h"

namespace kiln {

Answerer::Answerer(TaskModel &model, RunOptions defaults, Json given)
    : model(model), givenOptions(std::move(given)), options(std::move(defaults)),
      kind(findTask(model.program().model->task)) {
  readAnswerOptions(givenOptions, kind.name, options);
  model.requireTrainedWeights();
  model.loadTokenizer();
  task = kind.create(model, options);
  task->requireAnswers();
}

void Answerer::admit(RowOrder order, Delivery deliver) {
  if (order.rows.empty())
    return deliver({}, nullptr);
  open.push_back({std::move(order), std::move(deliver)});
}

bool Answerer::hasRowLeft() const {
  return !open.empty() && open.back().replies.size() < open.back().order.rows.size();
}

Job Answerer::takeRow() {
  OpenOrder &owner = open.back();
  size_t index = owner.replies.size();
  InputRow row = std::move(owner.order.rows[index]);
  RowReply &reply = owner.replies.emplace_back();
  Request request;
  try {
    reply.id = idOfRow(row.fields);
    reply.error = *owner.order.isCancelled ? "the call was interrupted" : row.error;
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
          std::bind_front(&Answerer::finishRow, this, index, std::move(request))};
}

void Answerer::finishRow(size_t index, const Request &request, Outputs outputs) {
  OpenOrder &owner = open.front();
  RowReply &reply = owner.replies[index];
  try {
    if (owner.order.wantsOutputs && !outputs.empty())
      requireFinite(reply.output = outputs.front());
    else if (request.answer)
      reply.fields = request.answer(outputs);
  } catch (const std::exception &) {
    owner.failure = std::current_exception();
  }
  if (index + 1 < owner.order.rows.size())
    return;
  owner.deliver(std::move(owner.replies), owner.failure);
  open.pop_front();
}

void Answerer::run(const std::function<bool()> &admitMore) {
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
