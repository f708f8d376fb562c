// The work queue, and the thread that drains it.
#include "runtime/api/SharedModel.h"

#include "runtime/base/Error.h"
#include "runtime/engine/Decoder.h"
#include "runtime/io/media/FeatureExtractors.h"
#include "runtime/io/model/Description.h"
#include "runtime/io/model/SignatureDescription.h"
#include "runtime/pef/Sharding.h"
#include "runtime/tasks/TaskModel.h"

#include <unistd.h>

#include <future>
#include <set>

namespace kiln {

SharedModel::SharedModel(RunOptions options)
    : defaults(std::move(options)), process(::getpid()),
      file(std::make_unique<Artifact>(defaults.artifact)) {
  if (pef::rankCount(file->program()) > 1)
    throw badInput("'{}' is for {}, which only `kiln run` starts; compile it for one rank",
                   defaults.artifact.string(), pef::formatMesh(file->program()));
  file->detach();
  requireMatchingFlags(file->program(), defaults);
  // A caller who has only tensors needs no tokenizer, and the artifact may have none.
  model = std::make_unique<TaskModel>(*file, defaults, /*withTokenizer=*/false);
  worker = std::jthread(&SharedModel::serve, this);
}

SharedModel::~SharedModel() {
  std::scoped_lock lock(mutex);
  isEnding = true;
  arrived.notify_one();
}

InputKind SharedModel::inputKind() const { return findTask(file->program().model->task).input; }

Json SharedModel::describe() const {
  const pef::ProgramT &program = file->program();
  const pef::ModelT &compiled = *program.model;
  // The tokenizer's own limit, even if sentence-transformers or a flag overrides it.
  uint32_t tokenizerLimit = readModelMaxLength(model->tokenizerFiles()).value_or(UINT32_MAX);
  Json description = {{"source", compiled.source},
                      {"family", compiled.family},
                      {"task", compiled.task},
                      {"target", program.target->name},
                      {"training", pef::isTraining(program)},
                      {"max_seq_length", model->maxSeqLength()},
                      {"max_batch_tokens", model->feed().limits().rows},
                      {"compiled_length", compiled.max_seq_length},
                      {"model_max_length", std::min(tokenizerLimit, longestSequence(compiled))},
                      {"positions", longestSequence(compiled)},
                      {"labels", model->classes().names},
                      {"problem_type", model->classes().problem}};
  for (const auto &parameter : program.parameters) {
    if (parameter->gradient < 0)
      continue;
    std::set<std::string> others(parameter->aliases.begin(), parameter->aliases.end());
    others.insert(parameter->stored_names.begin(), parameter->stored_names.end());
    others.erase(parameter->name);
    description["trainable_parameters"][parameter->name] = others;
  }
  if (compiled.signature)
    description["signature"] = describeSignature(*compiled.signature);
  if (pef::isBareModule(compiled)) {
    description["model_max_length"] = description["positions"] = compiled.max_seq_length;
    return description;
  }
  if (compiled.embedding)
    description.update({{"pooling", compiled.embedding->pooling},
                        {"hidden_size", model->hiddenSize()},
                        {"normalizes", compiled.embedding->normalizes},
                        {"dimensions", model->forward().outputWidth()},
                        {"query_length", model->queryLength()},
                        {"document_length", model->documentLength()}});
  if (compiled.embedding || compiled.task == "text-classification")
    description.update(describeSentenceSettings(model->description()));
  if (compiled.signal && compiled.signal->kind == pef::SignalKind::Image)
    description["image_size"] = compiled.signal->image_size;
  if (inputKind() == InputKind::Audio &&
      hasProcessorConfig(model->processorFiles(), ProcessorKind::Audio))
    description["sampling_rate"] = readSamplingRate(model->processorFiles());
  return description;
}

uint64_t SharedModel::batchCount() const { return model->forward().batchCount(); }

void SharedModel::requireUsableDevice() const { model->mesh().device().requireUsable(); }

bool SharedModel::isForked() const { return ::getpid() != process; }

void SharedModel::enqueue(WorkItem item) {
  if (isForked())
    throw failure("the model was loaded before this process was forked; load it again");
  std::scoped_lock lock(mutex);
  queue.push_back(std::move(item));
  hasArrivals = true;
  arrived.notify_one();
}

bool SharedModel::isShort(const RowRequest &rowRequest) const {
  return isShortRequest(rowRequest, inputKind());
}

void SharedModel::submit(RowRequest rowRequest, ReplyCallback deliver) {
  enqueue({std::move(rowRequest), std::move(deliver)});
}

std::vector<RowReply> SharedModel::await(WorkItem item, const std::function<bool()> &shouldStop) {
  auto promise = std::make_shared<std::promise<std::vector<RowReply>>>();
  std::future<std::vector<RowReply>> replies = promise->get_future();
  item.deliver = [promise](std::vector<RowReply> result, const std::exception_ptr &error) {
    error ? promise->set_exception(error) : promise->set_value(std::move(result));
  };
  std::shared_ptr<std::atomic<bool>> isCancelled = item.rowRequest.isCancelled;
  enqueue(std::move(item));
  while (shouldStop && replies.wait_for(std::chrono::milliseconds(50)) != std::future_status::ready)
    if (shouldStop()) {
      *isCancelled = true;
      throw Error(ExitStatus::Interrupted, "interrupted");
    }
  return replies.get();
}

std::vector<RowReply> SharedModel::answer(RowRequest rowRequest,
                                          const std::function<bool()> &shouldStop) {
  return await({std::move(rowRequest)}, shouldStop);
}

void SharedModel::withModel(const std::function<void(TaskModel &)> &work) {
  await({.work = &work});
}

std::optional<SharedModel::WorkItem> SharedModel::waitForItem() {
  std::unique_lock lock(mutex);
  arrived.wait(lock, [&] { return !queue.empty() || isEnding; });
  if (queue.empty())
    return std::nullopt;
  WorkItem first = std::move(queue.front());
  queue.pop_front();
  return first;
}

std::optional<SharedModel::WorkItem> SharedModel::takeRequest() {
  std::scoped_lock lock(mutex);
  if (queue.empty() || queue.front().work) {
    hasArrivals = false;
    return std::nullopt;
  }
  WorkItem first = std::move(queue.front());
  queue.pop_front();
  return first;
}

void SharedModel::start(WorkItem item) {
  auto runner = std::ranges::find(runners, item.rowRequest.options, &RequestRunner::given);
  try {
    if (item.work)
      (*item.work)(*model);
    else if (runner == runners.end())
      runner = runners.emplace(runner, *model, defaults, item.rowRequest.options);
  } catch (const std::exception &) {
    return item.deliver({}, std::current_exception());
  }
  if (item.work)
    return item.deliver({}, nullptr);
  runner->admit(std::move(item.rowRequest), std::move(item.deliver));
}

bool SharedModel::continuesTurn(uint64_t tokens) {
  while (std::optional<WorkItem> item = takeRequest())
    start(std::move(*item));
  // The threads run dry at the end of a turn, so a turn is many calls long unless a short request
  // waits.
  constexpr uint64_t shortTurn = 256, longTurn = 16384;
  return std::all_of(std::next(runners.begin()), runners.end(), [&](const RequestRunner &other) {
    return other.isIdle() || tokens < (other.hasShortRequest() ? shortTurn : longTurn);
  });
}

void SharedModel::serve() {
  while (std::optional<WorkItem> item = waitForItem()) {
    start(std::move(*item));
    while (!std::ranges::all_of(runners, &RequestRunner::isIdle)) {
      runners.remove_if(std::mem_fn(&RequestRunner::isIdle));
      runners.front().run(std::bind_front(&SharedModel::continuesTurn, this), hasArrivals);
      runners.splice(runners.end(), runners, runners.begin());
    }
    while (runners.size() > 1)
      runners.pop_front();
  }
}

} // namespace kiln
