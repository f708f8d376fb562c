// BERT's embeddings and layers, which RoBERTa and ELECTRA have under the same names and keys.
#pragma once

#include "compiler/frontend/Encoder.h"

namespace kiln {

/// The defaults of a family's config.
struct BertDefaults {
  int64_t vocabulary = 30522, hidden = 768, intermediate = 3072, heads = 12;
};

struct BertLayers {
  BertLayers(Config &config, const BertDefaults &defaults);

  /// The layer norm of the sum of the word, token type and position embeddings, each as wide as
  /// `words`.
  Value embed(const Module &m, const EmbeddingTable &words, int64_t paddingPosition = -1) const;
  /// Applies all the transformer layers.
  Value transform(const Module &m, Value x) const;

  /// What the heads need to know of these layers. The family adds the rest.
  Encoder describe() const;

  int64_t vocabulary, positions, tokenTypes, layers, hidden, intermediate;
  double epsilon, dropout;
  graph::Activation activation;
  SelfAttention attention;

private:
  Value attend(const Module &m, Value x) const;
  Value output(const Module &m, Value x, Value residual) const;
  Value layer(const Module &m, Value x) const;
};

/// BERT's head for sequences. The pooler of the encoder under `prefix` counts as part of it, since
/// the checkpoints of the other heads lack it.
struct BertClassifier {
  Value operator()(const Module &root, Value x, ClassifierForm form) const;

  std::string prefix;
};

} // namespace kiln
