// Labelled examples, training sets, and the feed that writes examples into the ports of a loss.
#pragma once

#include "runtime/base/SplitMix.h"
#include "runtime/engine/Feed.h"

#include <array>

namespace kiln {

/// A label that does not contribute to the loss, like PyTorch's `ignore_index`.
constexpr int32_t ignoredLabel = -100;

using pef::LabelKind;

struct Example {
  Sequence sequence;
  std::vector<int32_t> labels;
  std::vector<float> targets;
  /// The sequences that a batch loss compares with the first, such as a positive and negatives.
  std::vector<Sequence> companions;
};

class ThreadPool;

/// A loss that compares the model's outputs across a batch, whose examples all have equally many
/// companions. `outputs` has a row for each example's sequence, then for each one's first
/// companion, and so on. It adds its derivatives to `gradients`, which has the same layout.
using BatchLossFunction =
    std::function<double(std::span<const Example> batch, std::span<const float> outputs,
                         std::span<float> gradients, ThreadPool &pool)>;

/// What a training loop samples from, such as windows of questions, or blocks of text.
class TrainingSet {
public:
  virtual ~TrainingSet() = default;

  /// Always at least one.
  virtual size_t size() const = 0;

  /// This must be a pure function, so that masks change with the epoch and a resumed run sees the
  /// same ones. The result passes `LabelledFeed::check`.
  virtual Example example(size_t index, uint64_t epoch, uint64_t seed) const = 0;

  /// The examples of one batch, which may borrow from each other. It must be pure too.
  virtual std::vector<Example> batch(std::span<const size_t> indices, uint64_t epoch,
                                     uint64_t seed) const;

  /// Numbers that stand for the example's texts, if no other example of its batch may have them.
  virtual std::span<const uint32_t> exclusiveTexts(size_t /*index*/) const { return {}; }

  /// Set if the artifact does not compute the loss itself, with a name that identifies it.
  BatchLossFunction batchLoss;
  std::string batchLossName;

  /// The number of examples that --skip_bad_examples dropped.
  uint64_t skipped = 0;
};

/// Examples that are the same in every epoch.
class ExampleList final : public TrainingSet {
public:
  explicit ExampleList(std::vector<Example> examples) : examples(std::move(examples)) {}

  size_t size() const override { return examples.size(); }
  Example example(size_t index, uint64_t, uint64_t) const override { return examples[index]; }

  const std::vector<Example> examples;
};

/// The loss weights of a span's start and end. All other labels and targets use the first weight.
using LabelWeights = std::array<float, 2>;

/// Dropout depends only on this key and on the example's index in its batch.
struct RngKey {
  uint64_t seed = 0, step = 0;

  /// The seed is hashed first, so that adjacent seeds and steps never produce the same key.
  uint64_t ofExample(uint64_t index) const {
    return splitMix(splitMix(splitMix(seed, 'n'), step), index);
  }
};

/// Feeds the Accumulate or the Evaluate entry point.
class LabelledFeed {
public:
  /// `program` must outlive the feed. `classWeights` are those of PyTorch's CrossEntropyLoss, and
  /// may be empty.
  LabelledFeed(const pef::ProgramT &program, pef::EntryRole entry,
               std::vector<float> classWeights = {});

  const BatchLimits &limits() const { return tokens.limits(); }

  /// Throws for an example that the program cannot take. Generated code does no bounds checks.
  void check(const Example &example) const;

  /// The weights that make the losses of a batch's micro-batches add up to `scale` times its mean
  /// loss. They are zero for a batch without labels.
  LabelWeights computeLossWeights(std::span<const Example> batch, double scale = 1) const;

  /// Checks the examples of `batch` at the indices `members`, which must fit `limits()`, and writes
  /// them as the stream's row counts and inputs.
  void write(std::span<const Example> batch, std::span<const size_t> members, LabelWeights weights,
             RngKey rngKey, Stream &stream) const;

  /// Checks and writes only the sequences and their dropout keys, and returns their first rows.
  /// `members` are their indices in the batch.
  std::vector<size_t> writeSequences(const MicroBatch &micro, std::span<const size_t> members,
                                     RngKey rngKey, Stream &stream) const;

private:
  void checkLabels(const Example &example) const;
  float weightOfClass(int32_t label) const;

  Feed tokens;
  pef::EntryRole entry;
  LabelKind kind;
  uint32_t classes;
  std::vector<float> classWeights;
};

} // namespace kiln
