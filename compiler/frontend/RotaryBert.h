// The layers that NomicBERT and GTE have under the same names and keys: BERT's, with a rotary
// embedding and a gated feed-forward block.
#pragma once

#include "compiler/frontend/Encoder.h"

namespace kiln {

/// The defaults of a family's config, and what its layers do differently.
struct RotaryBertForm {
  int64_t vocabulary, positions, tokenTypes, paddingId;
  const char *activation;
  double dropout;
  /// Whether attention's projections and the last one of the feed-forward block have a bias.
  bool hasBias = false;
  bool dropsInFeedForward = false;
};

struct RotaryBert {
  RotaryBert(Config &config, const RotaryBertForm &form);

  Value operator()(const Module &m) const;
  /// An encoder under `prefix` with BERT's classifiers. The family adds its language model's head.
  Encoder describe(const std::string &prefix) const;

  RotaryBertForm form;
  int64_t vocabulary, positions, tokenTypes, paddingId, layers, hidden, intermediate;
  double epsilon, dropout;
  graph::Activation activation;
  SelfAttention attention;
  int64_t headSize;
  RotaryFrequencies rotary;

private:
  Value embed(const Module &m) const;
  Value attend(const Module &m, Value x, RotaryAngles angles) const;
  Value feedForward(const Module &m, Value x) const;
  Value layer(const Module &m, Value x, RotaryAngles angles) const;
};

} // namespace kiln
