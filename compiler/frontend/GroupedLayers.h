// What the decoders Qwen3 and Gemma 3 have under the same names and keys: attention with grouped,
// normalized and rotated heads, a gated feed-forward block, and their heads.
#pragma once

#include "compiler/frontend/Encoder.h"

namespace kiln {

/// The defaults of a family's config, and the offset of its norms' weights.
struct GroupedForm {
  int64_t vocabulary, positions, layers, hidden, intermediate, heads, keyHeads, headSize;
  const char *activationKey, *activation;
  Json paddingId;
  float normOffset = 0;
};

struct GroupedLayers {
  GroupedLayers(Config &config, const GroupedForm &form);

  Value embed(const Module &m) const;
  Value attend(const Module &m, Value x, RotaryAngles angles, bool isSliding) const;
  Value feedForward(const Module &m, Value x) const;
  static Value predictTokens(const Module &root, Value x);

  /// What the heads need to know of these layers. The family adds the rest.
  Encoder describe() const;

  int64_t vocabulary, positions, hidden, intermediate, keyHeads, headSize, paddingId;
  Json usualPaddingId;
  std::vector<bool> slides;
  RmsNorm norm;
  bool attentionBias;
  graph::Activation activation;
  /// The family sets its window, which only the sliding layers use.
  SelfAttention attention;
};

} // namespace kiln
