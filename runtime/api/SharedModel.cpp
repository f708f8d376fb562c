// The work queue, and the thread that drains it.
#include "runtime/api/SharedModel.h"

#include "runtime/api/Answerer.h"
#include "runtime/base/Error.h"
#include "runtime/engine/Decoder.h"
#include "runtime/io/media/FeatureExtractors.h"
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
                   defaults.artifact.string(), pef::spellMesh(file->program()));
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
  if (compiled.embedding)
    description.update(
        {{"pooling", compiled.embedding->pooling}, {"dimensions", model->forward().outputWidth()}});
  if (inputKind() == InputKind::Sounds &&
      hasProcessorConfig(model->processorFiles(), ProcessorKind::Audio))
    description["sampling_rate"] = readSamplingRate(model->processorFiles());
  return description;
}

uint64_t SharedModel::batchCount() const { return model->forward().batchCount(); }

bool SharedModel::isForked() const { return ::getpid() != process; }

void SharedModel::enqueue(Errand errand) {
  if (isForked())
    throw failure("the model was loaded before this process was forked; load it again");
  std::scoped_lock lock(mutex);
  errands.push_back(std::move(errand));
  arrived.notify_one();
}

void SharedModel::submit(RowOrder order, Delivery deliver) {
  enqueue({std::move(order), std::move(deliver)});
}

std::vector<RowReply> SharedModel::await(Errand errand, const std::function<bool()> &shouldStop) {
  auto promise = std::make_shared<std::promise<std::vector<RowReply>>>();
  std::future<std::vector<RowReply>> replies = promise->get_future();
  errand.deliver = [promise](std::vector<RowReply> result, const std::exception_ptr &error) {
    error ? promise->set_exception(error) : promise->set_value(std::move(result));
  };
  std::shared_ptr<std::atomic<bool>> isCancelled = errand.order.isCancelled;
  enqueue(std::move(errand));
  while (shouldStop && replies.wait_for(std::chrono::milliseconds(50)) != std::future_status::ready)
    if (shouldStop()) {
      *isCancelled = true;
      throw Error(ExitStatus::Interrupted, "interrupted");
    }
  return replies.get();
}

std::vector<RowReply> SharedModel::answer(RowOrder order, const std::function<bool()> &shouldStop) {
  return await({std::move(order)}, shouldStop);
}

void SharedModel::withModel(const std::function<void(TaskModel &)> &work) {
  await({.work = &work});
}

std::optional<SharedModel::Errand> SharedModel::waitForErrand() {
  std::unique_lock lock(mutex);
  arrived.wait(lock, [&] { return !errands.empty() || isEnding; });
  if (errands.empty())
    return std::nullopt;
  Errand first = std::move(errands.front());
  errands.pop_front();
  return first;
}

std::optional<SharedModel::Errand> SharedModel::takeOrderWith(const Json &options) {
  std::scoped_lock lock(mutex);
  if (errands.empty() || errands.front().work || errands.front().order.options != options)
    return std::nullopt;
  Errand first = std::move(errands.front());
  errands.pop_front();
  return first;
}

void SharedModel::serve() {
  while (std::optional<Errand> errand = waitForErrand())
    carryOut(std::move(*errand));
}

void SharedModel::carryOut(Errand errand) {
  try {
    if (errand.work)
      (*errand.work)(*model);
    else if (!answerer || answerer->given() != errand.order.options)
      answerer = std::make_unique<Answerer>(*model, defaults, errand.order.options);
  } catch (const std::exception &) {
    return errand.deliver({}, std::current_exception());
  }
  if (errand.work)
    return errand.deliver({}, nullptr);
  answerer->admit(std::move(errand.order), std::move(errand.deliver));
  answerer->run([&] {
    std::optional<Errand> next = takeOrderWith(answerer->given());
    if (next)
      answerer->admit(std::move(next->order), std::move(next->deliver));
    return next.has_value();
  });
}

} // namespace kiln
