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
};

/// What a training loop samples from, such as windows of questions, or blocks of text.
class TrainingSet {
public:
  virtual ~TrainingSet() = default;

  /// Always at least one.
  virtual size_t size() const = 0;

  /// This must be a pure function, so that masks change with the epoch and a resumed run sees the
  /// same ones. The result passes `LabelledFeed::check`.
  virtual Example example(size_t index, uint64_t epoch, uint64_t seed) const = 0;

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
  /// `program` must outlive the feed.
  LabelledFeed(const pef::ProgramT &program, pef::EntryRole entry);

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

private:
  Feed tokens;
  pef::EntryRole entry;
  LabelKind kind;
  uint32_t classes;
};

} // namespace kiln
