// RoBERTa's two heads, which MPNet and ELECTRA borrow.
#pragma once

#include "compiler/frontend/Encoder.h"

namespace kiln {

/// RobertaLMHead, whose decoder is the word embedding of the encoder under `prefix`.
struct RobertaLmHead {
  static constexpr const char *decoderPath = "lm_head.decoder";

  Value operator()(const Module &root, Value x) const {
    Module m = root["lm_head"];
    x = m.activation(m["dense"].linear(x, getWidth(x)), graph::Activation::Gelu);
    x = m["layer_norm"].layerNorm(x, epsilon);
    return m["decoder"].tiedLinear(x, prefix + ".embeddings.word_embeddings.weight", m);
  }

  std::string prefix;
  double epsilon;
};

/// RobertaClassificationHead.
struct RobertaClassifier {
  Value operator()(const Module &root, Value x, ClassifierForm form) const {
    Module m = root["classifier"];
    x = m["dense"].linear(m["dropout"].dropout(x, form.dropout), getWidth(x));
    x = m["dropout"].dropout(m.activation(x, activation), form.dropout);
    return m["out_proj"].linear(x, form.labels);
  }

  graph::Activation activation = graph::Activation::Tanh;
};

} // namespace kiln
