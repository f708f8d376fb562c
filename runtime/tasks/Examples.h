// Labelled examples, the sets that they come in, and the feed that writes them for a loss.
#pragma once

#include "runtime/tasks/Feed.h"

#include <array>

namespace kiln {

/// A label that adds nothing to the loss.
constexpr int32_t ignoredLabel = -100;

enum class LabelKind {
  /// Two labels: the indices of the answer's first and last token.
  Span,
  /// A label for each token: the class that it must predict.
  Token,
  /// One label: the sequence's class.
  Class,
  /// No label, but a target for each logit: in regression, and where several classes may hold.
  Targets,
  /// The task has no loss.
  None,
};

LabelKind labelKindOf(const pef::ModelT &model);

/// The labels of a classifier, or else the tokens of the vocabulary.
uint32_t classCountOf(const pef::ModelT &model);

struct Example {
  Sequence sequence;
  std::vector<int32_t> labels;
  std::vector<float> targets;
};

/// What a training loop draws from: windows of questions, or blocks of text.
class TrainingSet {
public:
  virtual ~TrainingSet() = default;

  /// At least one.
  virtual size_t size() const = 0;

  /// A pure function, so that masks change with the epoch and a resumed run sees the same ones.
  /// The result passes `LabelledFeed::check`.
  virtual Example example(size_t index, uint64_t epoch, uint64_t seed) const = 0;

  /// The examples that --skip_bad_examples dropped.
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

/// The weight of a span's start and of its end. Any other label or target has the first.
using LabelWeights = std::array<float, 2>;

/// With an example's index in its batch, all that its dropout depends on.
struct RngKey {
  uint64_t seed = 0, step = 0;
};

/// Feeds the entry point "accumulate" or "evaluate".
class LabelledFeed {
public:
  /// `program` must outlive the feed.
  LabelledFeed(const pef::ProgramT &program, std::string entry);

  const BatchLimits &limits() const { return tokens.limits(); }

  /// Throws for an example that the program cannot take. Generated code checks no index.
  void check(const Example &example) const;

  /// The weights that make the losses of a batch's micro-batches add up to `scale` times its mean
  /// loss. They are zero for a batch without labels.
  LabelWeights weigh(std::span<const Example> batch, double scale = 1) const;

  /// Checks the examples of `batch` that `members` lists, which must fit `limits()`, and sets the
  /// stream's row counts and inputs to them.
  void write(std::span<const Example> batch, std::span<const size_t> members, LabelWeights weights,
             RngKey rngKey, Stream &stream) const;

private:
  Feed tokens;
  std::string entry;
  LabelKind kind;
  uint32_t classes;
};

} // namespace kiln
