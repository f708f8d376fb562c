// Checks the C caller's arguments, and turns exceptions into statuses.
#include "runtime/api/kiln.h"

#include "runtime/api/CApi.h"
#include "runtime/api/JsonOptions.h"
#include "runtime/api/SharedModel.h"
#include "runtime/base/Error.h"
#include "runtime/engine/TensorRun.h"
#include "runtime/pef/CompileCommand.h"
#include "runtime/tasks/TaskModel.h"
#include "runtime/train/StepTrainer.h"

#include <cstring>

using namespace kiln;

struct KilnModel {
  explicit KilnModel(RunOptions options)
      : shared(std::move(options)),
        description(shared.describe().dump(-1, ' ', false, Json::error_handler_t::replace)) {}

  SharedModel shared;
  const std::string description;
  /// Made on first use, on the model's own thread.
  std::optional<StepTrainer> trainer;
};

SharedModel &kiln::sharedModelOf(KilnModel &model) { return model.shared; }

struct KilnOutputs {
  explicit KilnOutputs(std::vector<FloatTensor> results) : tensors(std::move(results)) {
    for (const FloatTensor &tensor : tensors)
      views.push_back({tensor.name.c_str(), KilnF32, tensor.shape.size(), tensor.shape.data(),
                       tensor.elements.data()});
  }

  const std::vector<FloatTensor> tensors;
  std::vector<KilnTensor> views;
};

namespace {

static_assert(KilnBool == static_cast<int>(DataType::Bool) &&
              KilnBadInput == static_cast<int>(ExitStatus::BadInput) &&
              KilnFailure == static_cast<int>(ExitStatus::Failure) &&
              KilnInterrupted == static_cast<int>(ExitStatus::Interrupted));

constexpr const char *callersTensors = "the inputs";

/// A fixed array, so that storing a message cannot fail too.
thread_local std::array<char, 4096> lastError;

template <typename Body>
KilnStatus guarded(const Body &body) noexcept {
  auto report = [](KilnStatus status, std::string_view message) {
    lastError[message.copy(lastError.data(), lastError.size() - 1)] = '\0';
    return status;
  };
  try {
    body();
    return KilnOk;
  } catch (const Error &error) {
    return report(static_cast<KilnStatus>(error.status()), error.what());
  } catch (const std::bad_alloc &) {
    return report(KilnFailure, "out of memory");
  } catch (const std::exception &error) {
    return report(KilnFailure, error.what());
  }
}

template <typename T>
T *given(T *pointer, const char *name) {
  if (!pointer)
    throw badInput("the argument `{}` is null", name);
  return pointer;
}

/// Clears an output, so that it is null after a failure.
template <typename T>
T *&cleared(T **output, const char *name) {
  return *given(output, name) = nullptr;
}

Json optionsFrom(const char *text) { return text ? parseJson(text, "options") : Json::object(); }

Tensor viewOf(const KilnTensor &input) {
  constexpr size_t maxRank = 16;
  Tensor tensor{given(input.name, "name")};
  // A C enum may hold any integer, but reading an out-of-range value as the enum is undefined in
  // C++.
  std::underlying_type_t<KilnType> type{};
  std::memcpy(&type, &input.type, sizeof type);
  if (type > KilnBool || input.rank > maxRank)
    throw badInput("tensor '{:.80}' has an unknown type, or more than {} dimensions", tensor.name,
                   maxRank);
  tensor.type = static_cast<DataType>(type);
  if (input.rank > 0)
    tensor.shape.assign(given(input.shape, "shape"), input.shape + input.rank);
  std::optional<uint64_t> count = pef::elementCount(tensor.shape);
  if (!count)
    throw badInput("tensor '{:.80}' has the impossible shape {}", tensor.name,
                   shapeText(tensor.shape));
  if (*count > 0)
    tensor.bytes = {static_cast<const std::byte *>(given(input.data, "data")),
                    *count * bytesOf(tensor.type)};
  return tensor;
}

TensorSet viewOf(const KilnTensor *inputs, size_t count) {
  std::vector<Tensor> tensors(count);
  for (size_t i = 0; i < count; ++i)
    tensors[i] = viewOf(given(inputs, "inputs")[i]);
  TensorSet set(std::move(tensors));
  auto duplicate = std::ranges::adjacent_find(set.tensors(), {}, &Tensor::name);
  if (duplicate != set.tensors().end())
    throw badInput("tensor '{:.80}' is given twice", duplicate->name);
  return set;
}

void withTrainer(KilnModel *model, const std::function<void(StepTrainer &)> &work) {
  SharedModel &shared = given(model, "model")->shared;
  const Artifact &artifact = shared.artifact();
  requireTrainable(artifact);
  if (!pef::isTraining(artifact.program()))
    throw badInput("'{}' is for inference; compile an artifact for training with\n  {}",
                   artifact.path().string(),
                   compileCommand(artifact.program(), {{"inference", std::nullopt}}));
  shared.withModel([&](TaskModel &loaded) {
    work(model->trainer ? *model->trainer
                        : model->trainer.emplace(artifact, loaded, shared.options().seed));
  });
}

} // namespace

const char *kilnVersion() { return KILN_VERSION; }

const char *kilnLastError() { return lastError.data(); }

KilnStatus kilnLoad(const char *path, const char *options, KilnModel **model) {
  return guarded([&] {
    KilnModel *&result = cleared(model, "model");
    RunOptions run;
    run.artifact = given(path, "path");
    readLoadOptions(optionsFrom(options), run);
    result = new KilnModel(std::move(run));
  });
}

void kilnRelease(KilnModel *model) {
  // The child of a fork has none of the threads that the destructors would wait for.
  if (model && !model->shared.isForked())
    delete model;
}

const char *kilnDescribe(const KilnModel *model) {
  return model ? model->description.c_str() : nullptr;
}

KilnStatus kilnAnswer(KilnModel *model, const char *rows, const char *options, char **answers) {
  return kilnAnswerUntil(model, rows, options, nullptr, nullptr, answers);
}

KilnStatus kilnAnswerUntil(KilnModel *model, const char *rows, const char *options,
                           int (*shouldStop)(void *context), void *context, char **answers) {
  return guarded([&] {
    char *&result = cleared(answers, "answers");
    SharedModel &shared = given(model, "model")->shared;
    RowRequest rowRequest = parseRowRequest(given(rows, "rows"), "rows", shared.inputKind());
    rowRequest.options = optionsFrom(options);
    bool isArray = rowRequest.isArray;
    auto stops = [&] { return shouldStop && shouldStop(context) != 0; };
    std::string text = joinReplies(shared.answer(std::move(rowRequest), stops), isArray);
    result = std::strcpy(new char[text.size() + 1], text.c_str());
  });
}

void kilnFreeAnswers(char *answers) { delete[] answers; }

KilnStatus kilnRun(KilnModel *model, const KilnTensor *inputs, size_t count,
                   KilnOutputs **outputs) {
  return guarded([&] {
    KilnOutputs *&result = cleared(outputs, "outputs");
    TensorSet tensors = viewOf(inputs, count);
    given(model, "model")->shared.withModel([&](TaskModel &loaded) {
      warnOfIgnoredLabels(tensors, callersTensors, loaded.description());
      result = new KilnOutputs(computeTensors(tensors, callersTensors, loaded));
    });
  });
}

size_t kilnOutputCount(const KilnOutputs *outputs) { return outputs ? outputs->views.size() : 0; }

const KilnTensor *kilnOutputAt(const KilnOutputs *outputs, size_t index) {
  return index < kilnOutputCount(outputs) ? &outputs->views[index] : nullptr;
}

const KilnTensor *kilnOutputNamed(const KilnOutputs *outputs, const char *name) {
  for (size_t i = 0; name && i < kilnOutputCount(outputs); ++i)
    if (outputs->tensors[i].name == name)
      return &outputs->views[i];
  return nullptr;
}

void kilnFreeOutputs(KilnOutputs *outputs) { delete outputs; }

KilnAdamW kilnDefaultAdamW() {
  TrainOptions defaults;
  auto [beta1, beta2, epsilon, weightDecay, maxGradNorm] = defaults.adam;
  return {defaults.learningRate, beta1, beta2, epsilon, weightDecay, maxGradNorm};
}

KilnStatus kilnStep(KilnModel *model, const KilnTensor *batch, size_t count, const KilnAdamW *adam,
                    KilnStepResult *step) {
  return guarded([&] {
    TensorSet tensors = viewOf(batch, count);
    double rate = given(adam, "adam")->learningRate;
    AdamOptions options{adam->beta1, adam->beta2, adam->epsilon, adam->weightDecay,
                        adam->maxGradNorm};
    withTrainer(model, [&](StepTrainer &trainer) {
      StepResult result = trainer.step(tensors, callersTensors, options, rate);
      if (step)
        *step = {trainer.stepsTaken(), result.loss, result.gradientNorm};
    });
  });
}

KilnStatus kilnDifferentiate(KilnModel *model, const KilnTensor *batch, size_t count,
                             KilnOutputs **outputs) {
  return guarded([&] {
    KilnOutputs *&result = cleared(outputs, "outputs");
    TensorSet tensors = viewOf(batch, count);
    withTrainer(model, [&](StepTrainer &trainer) {
      result = new KilnOutputs(trainer.differentiate(tensors, callersTensors));
    });
  });
}

KilnStatus kilnSaveModel(KilnModel *model, const char *directory) {
  return guarded([&] {
    withTrainer(model,
                [&](StepTrainer &trainer) { trainer.saveModel(given(directory, "directory")); });
  });
}

KilnStatus kilnSaveCheckpoint(KilnModel *model, const char *directory, uint64_t *steps) {
  return guarded([&] {
    withTrainer(model, [&](StepTrainer &trainer) {
      trainer.saveCheckpoint(given(directory, "directory"));
      if (steps)
        *steps = trainer.stepsTaken();
    });
  });
}

KilnStatus kilnResume(KilnModel *model, const char *checkpoint, uint64_t *steps) {
  return guarded([&] {
    withTrainer(model, [&](StepTrainer &trainer) {
      trainer.resume(given(checkpoint, "checkpoint"));
      if (steps)
        *steps = trainer.stepsTaken();
    });
  });
}
