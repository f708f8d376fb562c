// The heads. One file defines each, and rows of the table in Tasks.cpp name its tasks.
#pragma once

#include "compiler/frontend/Encoder.h"

namespace kiln {

/// A classifier's labels.
struct ClassLabels {
  std::vector<std::string> names;
  /// As `problem_type` spells it. Empty for tokens, and where inference may leave it open.
  std::string problem;
};

/// What the front end needs to know besides the model's own files.
struct FrontendSettings {
  Phase phase = Phase::Train;
  std::optional<std::string> taskName;
  std::optional<int64_t> maxSeqLength;
  /// The driver fills these in for a task that has labels.
  ClassLabels labels;
  /// An embedder's pooling mode, and whether it normalizes its result.
  std::optional<std::string> pooling;
  std::optional<bool> normalize;
  pef::BatchLoss loss = pef::BatchLoss::None;
  double labelSmoothing = 0;
  /// How many inputs a speech model decodes at once.
  int64_t decodeBatchSize = 1;
  /// Whether the artifact gets a checkpoint's weights, whose values can untie tied parameters.
  bool embedsCheckpoint = false;
};

struct Head {
  /// Builds the model's entry points: "forward" as `transformers` has it; "predict", if answering a
  /// request needs other outputs; and for training "accumulate", whose loss the passes
  /// differentiate.
  std::function<void(GraphBuilder &)> build;
  std::optional<pef::EmbeddingT> embedding;
  /// The default of --max_seq_length, unless the encoder takes less.
  int64_t defaultLength = maxPositions;
  /// What the head's loss takes, whether or not this compile builds the loss.
  pef::LabelKind labelKind = pef::LabelKind::None;
  bool shiftsLabels = false;
  ClassifiedRows classifiedRows;
  /// The values that the head outputs for each sequence, if they are so many that they limit the
  /// number of sequences in a call.
  int64_t valuesPerSequence = 1;
};

Head defineQuestionAnswering(const Encoder &encoder, Config &config,
                             const FrontendSettings &settings);
Head defineMaskedLm(const Encoder &encoder, Config &config, const FrontendSettings &settings);
Head defineCausalLm(const Encoder &encoder, Config &config, const FrontendSettings &settings);
Head defineTextClassifier(const Encoder &encoder, Config &config, const FrontendSettings &settings);
Head defineTokenClassifier(const Encoder &encoder, Config &config,
                           const FrontendSettings &settings);
Head defineEmbedder(const Encoder &encoder, Config &config, const FrontendSettings &settings);
Head defineMultiVectorEmbedder(const Encoder &encoder, Config &config,
                               const FrontendSettings &settings);
Head defineSparseEmbedder(const Encoder &encoder, Config &config, const FrontendSettings &settings);
Head defineImageClassifier(const Encoder &encoder, Config &config,
                           const FrontendSettings &settings);
Head defineImageEmbedder(const Encoder &encoder, Config &config, const FrontendSettings &settings);
Head defineRecognizer(const Encoder &encoder, Config &config, const FrontendSettings &settings);

/// A head that gives each sequence a logit for each label, which `score` builds, with the loss that
/// the settings ask for. That loss belongs to the module `path`.
Head classifySequences(const std::string &path, const FrontendSettings &settings,
                       std::function<Value(const Module &root)> score);

} // namespace kiln
