// Keeps a bounded pool of samples, from which batches of any size are built.
#include "tools/profile/Workload.h"

#include "runtime/base/Json.h"
#include "runtime/base/SplitMix.h"
#include "runtime/engine/Decoder.h"
#include "runtime/engine/ModuleBatch.h"
#include "runtime/engine/PaddedBatch.h"
#include "runtime/io/checkpoint/Safetensors.h"
#include "runtime/io/data/InputRows.h"
#include "runtime/io/data/RowTracker.h"
#include "runtime/tasks/DataSetRun.h"
#include "runtime/tasks/DataSources.h"
#include "runtime/tasks/TaskModel.h"

#include <random>

namespace kiln {

/// This many samples are enough to estimate the distribution of lengths.
static constexpr size_t pooledTexts = 1024;

double meanLength(std::span<const SampleShape> samples) {
  size_t tokens = 0;
  for (const SampleShape &sample : samples)
    tokens += sample.tokens;
  return static_cast<double>(tokens) / static_cast<double>(samples.size());
}

size_t profiledBatchSize(const pef::ProgramT &program, std::optional<size_t> given) {
  size_t size =
      given.value_or(pef::isTraining(program) ? program.train_batch_size : program.eval_batch_size);
  if (size == 0 || size > maxProfiledBatch)
    throw badInput("a batch of {} cannot be profiled; give -b from 1 to {}", size,
                   maxProfiledBatch);
  return size;
}

Workload::Workload(std::vector<Example> examples, std::string origin)
    : pool(std::move(examples)), origin(std::move(origin)) {
  if (pool.empty())
    throw badInput("'{}' has no samples to profile", this->origin);
  std::ranges::sort(pool, {}, [](const Example &example) { return example.sequence.ids.size(); });
}

static void assignRandomLabels(Example &example, const pef::ModelT &model, double maskProbability,
                               const std::function<int32_t(uint64_t)> &randomBelow) {
  size_t length = example.sequence.ids.size();
  uint32_t classes = pef::classCountOf(model);
  LabelKind kind = model.label_kind;
  if (kind == LabelKind::Span)
    example.labels = {randomBelow(length), randomBelow(length)};
  if (kind == LabelKind::Class)
    example.labels = {randomBelow(classes)};
  if (kind == LabelKind::Targets)
    example.targets.assign(classes, 1);
  if (kind != LabelKind::Token)
    return;
  size_t labelled = length - (model.shifts_labels ? 1 : 0);
  if (model.task == "fill-mask")
    labelled = static_cast<size_t>(std::ceil(static_cast<double>(length) * maskProbability));
  example.labels.assign(length, ignoredLabel);
  for (size_t i = 0; i < labelled; ++i)
    example.labels[i * length / labelled] = randomBelow(classes);
}

Workload Workload::synthetic(const pef::ProgramT &program, const RunOptions &options,
                             size_t count) {
  const pef::ModelT &model = *program.model;
  size_t length = options.maxSeqLength.value_or(model.max_seq_length);
  std::optional<SignalLayout> layout = SignalLayout::of(model);
  std::mt19937_64 random(options.seed);
  auto randomBelow = [&](uint64_t limit) {
    return static_cast<int32_t>(random() % std::max<uint64_t>(limit, 1));
  };
  std::vector<Example> examples(count);
  for (Example &example : examples) {
    if (pef::isBareModule(model)) {
      example.sequence = makeRandomOperands(*model.signature, length, randomBelow);
    } else if (layout) {
      std::vector<float> signal(*pef::elementCount(layout->shapeFor(length)));
      std::ranges::generate(signal,
                            [&] { return static_cast<float>(randomBelow(2001) - 1000) / 1000; });
      example.sequence = layout->sequenceOf(std::move(signal));
    } else {
      example.sequence.ids.resize(length);
      std::ranges::generate(example.sequence.ids,
                            [&] { return randomBelow(model.vocabulary_size); });
    }
    if (pef::isTraining(program))
      assignRandomLabels(example, model, options.corpus.mlmProbability, randomBelow);
    else if (!layout)
      example.sequence.wanted = {static_cast<int32_t>(length) - 1};
  }
  return {std::move(examples), "synthetic"};
}

bool Workload::isGiven(const RunOptions &options) {
  return !options.input.empty() || !options.inputTensors.empty() || options.hasTrainingData();
}

static std::vector<Example> sampleTensors(const TaskModel &model, const RunOptions &options) {
  if (!options.input.empty() || options.hasTrainingData())
    throw badInput("give only one kind of input to profile on: --input_tensors, --input or a "
                   "training set");
  SafetensorsFile tensors(options.inputTensors, "input tensors");
  std::string source = options.inputTensors.string();
  if (pef::isTraining(model.program()))
    return readLabelledTensors(tensors, source, model);
  std::vector<Example> examples;
  if (pef::isBareModule(model.description())) {
    ModuleBatch batch(tensors, source, model.program(), model.feed());
    batch.checkLengthFlag(model.maxRowLength(), source);
    for (Sequence &sequence : batch.sequences)
      examples.push_back({std::move(sequence)});
  } else {
    PaddedBatch batch(tensors, source, model);
    for (int64_t row = 0; row < batch.shape[0]; ++row)
      examples.push_back({batch.row(row)});
  }
  std::erase_if(examples, [](const Example &example) { return example.sequence.ids.empty(); });
  return examples;
}

static std::vector<Example> sampleTrainingSet(Task &task, const RunOptions &options,
                                              size_t maxCount) {
  std::unique_ptr<TrainingSet> set = readTrainingSet(task, options);
  size_t count = std::min(maxCount, set->size());
  std::vector<Example> examples;
  for (size_t i = 0; i < count; ++i) {
    Example example = set->example(i * set->size() / count, 0, options.seed);
    // Each text of an embedder's example counts as a sample.
    for (Sequence &companion : std::exchange(example.companions, {}))
      examples.push_back({std::move(companion)});
    examples.push_back(std::move(example));
  }
  return examples;
}

static std::vector<Example> sampleInput(Task &task, InputKind kind, const RunOptions &options,
                                        size_t maxCount) {
  RowTracker tracker(options.input, kind, options.data);
  std::vector<Example> examples;
  auto accept = [&](const Json &row, std::string_view where) {
    for (Sequence &sequence : task.prepare(row, where).sequences)
      examples.push_back({std::move(sequence)});
  };
  while (examples.size() < maxCount) {
    std::optional<PendingRow> pendingRow = tracker.next(/*wait=*/true, accept);
    if (!pendingRow)
      break;
    if (!pendingRow->error.empty() && !options.skipBadExamples)
      throw badInput("{}: {}; fix the line, or give --skip_bad_examples",
                     tracker.source().placeOf(pendingRow->line), pendingRow->error);
  }
  task.endRows(tracker.source().name());
  return examples;
}

Workload Workload::of(TaskModel &model, const RunOptions &options, size_t count) {
  const pef::ProgramT &program = model.program();
  if (!isGiven(options))
    return synthetic(program, options, count);
  if (!options.inputTensors.empty())
    return {sampleTensors(model, options), options.inputTensors};
  bool trains = pef::isTraining(program);
  if (trains ? !options.input.empty() : options.hasTrainingData())
    throw badInput("{} is profiled on {}, or by default on synthetic input",
                   trains ? "training" : "inference",
                   trains ? "--train_file or --data_dir" : "--input");
  if (hasDecoder(program))
    throw badInput("a decoder is profiled on synthetic audio windows, which cost the same as real "
                   "ones; remove "
                   "--input");

  TaskKind kind = findTask(program.model->task);
  std::unique_ptr<Task> task = kind.create(model, options);
  size_t maxCount = model.feed().signals() ? count : std::max(count, pooledTexts);
  if (trains)
    return {sampleTrainingSet(*task, options, maxCount), trainingSource(*task, options).file};
  return {sampleInput(*task, kind.input, options, maxCount), options.input};
}

std::vector<const Example *> Workload::choose(size_t size) const {
  std::vector<const Example *> chosen;
  for (size_t i = 0; i < size; ++i) {
    chosen.push_back(&pool[(2 * i + 1) * pool.size() / (2 * size)]);
    std::swap(chosen.back(), chosen[splitMix(size, i) % chosen.size()]);
  }
  return chosen;
}

std::vector<Example> Workload::batch(size_t size) const {
  std::vector<Example> examples;
  for (const Example *example : choose(size))
    examples.push_back(*example);
  return examples;
}

std::vector<SampleShape> Workload::shapes(size_t size, std::optional<size_t> tokens) const {
  std::vector<SampleShape> all;
  for (const Example *example : choose(size)) {
    size_t own = example->sequence.ids.size(), length = tokens.value_or(own);
    size_t labels = example->labels.size() - std::ranges::count(example->labels, ignoredLabel);
    all.push_back({length, (labels * length + own - 1) / own + example->sequence.wanted.size()});
  }
  return all;
}

} // namespace kiln
