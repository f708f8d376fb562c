// What a model family gives to the heads.
#pragma once

#include "compiler/frontend/Config.h"
#include "compiler/frontend/Module.h"

namespace kiln {

/// One file defines each family, and one row of the table in Model.cpp names it.
struct Encoder {
  /// Builds the hidden state of each token, under the model's root.
  std::function<Value(const Module &root)> encode;
  /// Builds the family's own head, which scores the vocabulary from hidden states.
  std::function<Value(const Module &root, Value hidden)> predictTokens;
  /// The path of that head's last layer.
  std::string decoderPath;

  /// The start of the family's class names in `transformers`, and of its parameter names.
  std::string className;
  std::string prefix;
  int64_t vocabulary = 0;
  /// Zero if the model has no token types.
  int64_t tokenTypes = 0;
  int64_t positions = 0;
  /// Whether a token sees only those before it. Absent if the family has no such form.
  std::optional<bool> isCausal;
  /// The rate of a dropout before the question-answering head, if the family has one.
  std::optional<double> spanDropout;
};

Encoder defineBert(Config &config);
Encoder defineDistilBert(Config &config);

} // namespace kiln
