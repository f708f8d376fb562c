// The heads. One file defines each, and rows of the table in Tasks.cpp name its tasks.
#pragma once

#include "compiler/frontend/ChooseLabels.h"
#include "compiler/frontend/Encoder.h"

namespace kiln {

struct Head {
  /// Builds the model's entry points: "forward" as `transformers` has it; "predict", if a line's
  /// answer needs something else; and for training "accumulate", whose loss the passes
  /// differentiate.
  std::function<void(GraphBuilder &)> build;
  ChosenLabels labels;
  std::optional<pef::EmbeddingT> embedding;
  /// The default of --max_seq_length, unless the encoder takes less.
  int64_t defaultLength = maxPositions;
};

Head defineQuestionAnswering(const Encoder &encoder, Config &config, const CompileOptions &options);
Head defineMaskedLm(const Encoder &encoder, Config &config, const CompileOptions &options);
Head defineCausalLm(const Encoder &encoder, Config &config, const CompileOptions &options);
Head defineTextClassifier(const Encoder &encoder, Config &config, const CompileOptions &options);
Head defineTokenClassifier(const Encoder &encoder, Config &config, const CompileOptions &options);
Head defineEmbedder(const Encoder &encoder, Config &config, const CompileOptions &options);
Head defineImageClassifier(const Encoder &encoder, Config &config, const CompileOptions &options);
Head defineRecognizer(const Encoder &encoder, Config &config, const CompileOptions &options);

/// A head that gives each sequence a logit for each label, which `score` builds, with the loss that
/// the labels' problem asks for.
Head classifySequences(ChosenLabels labels, std::function<Value(const Module &root)> score);

} // namespace kiln
