// What a model family gives to the heads.
#pragma once

#include "compiler/frontend/Config.h"
#include "compiler/frontend/Module.h"

namespace kiln {

/// Reads a dropout's rate. Only the head that has the dropout asks, so that the others neither
/// check nor record its key.
using RateReader = std::function<double(Config &)>;

struct ClassifierForm {
  int64_t labels = 0;
  double dropout = 0;
};

/// One file defines each family, and one row of the table in Model.cpp names it.
struct Encoder {
  /// Builds the hidden state of each token, under the module that holds the encoder.
  std::function<Value(const Module &base)> encode;
  /// Builds the family's own head, which scores the vocabulary from hidden states.
  std::function<Value(const Module &root, Value hidden)> predictTokens;
  /// Builds its head that scores the labels from one row for each sequence.
  std::function<Value(const Module &root, Value pooled, ClassifierForm)> classify;
  /// Whether that row is the mean of the sequence's rows. Without this it is the first.
  std::function<bool(Config &)> classifiesMean;
  /// Builds its head that scores labels or answer spans from each row, unless it has BERT's.
  std::function<Value(const Module &root, Value hidden, ClassifierForm)> classifyTokens;
  /// Builds all the entry points of a speech model, for batches of this size.
  std::function<void(GraphBuilder &, int64_t batchSize)> recognize;
  /// The path of the last layer of `predictTokens`.
  std::string decoderPath;

  /// The start of the family's class names in `transformers`, from the table in Model.cpp.
  std::string className;
  /// The start of its parameter names.
  std::string prefix;
  /// The end of its causal class's name.
  std::string causalSuffix = "ForCausalLM";
  /// The one task of a family that does not read text, and the end of its class's name.
  std::string soleTask, soleSuffix;
  /// The input of a family that reads images or audio.
  std::optional<pef::SignalInputT> signal;
  /// Whether every input has exactly `positions` rows.
  bool isLengthFixed = false;
  int64_t vocabulary = 0;
  /// Zero if the model has no token types.
  int64_t tokenTypes = 0;
  int64_t positions = 0;
  /// As in RoBERTa, position ids skip the tokens with this id, and start from this id plus one.
  /// With -1, a token's position is its index.
  int64_t uncountedId = -1;
  /// Whether a token sees only those before it. Absent if the family has no such form.
  std::optional<bool> isCausal;
  /// Whether any attention has a sliding window.
  bool hasWindow = false;

  /// The rate of a dropout before the question-answering head, if the family has one.
  std::optional<double> spanDropout;
  /// The rates in the heads that classify sequences and tokens.
  RateReader sequenceDropout, tokenDropout;

  /// The hidden states of a model with a head, which holds the encoder under `prefix`.
  Value encodeUnder(const Module &root) const { return encode(root.base(prefix)); }
  int64_t getFirstPosition() const { return uncountedId + 1; }
  int64_t getLongestSequence() const { return positions - getFirstPosition(); }
};

/// A model before it has a head: its config, and the encoder that its family defines from it.
struct Backbone {
  Config config;
  /// The config's `model_type`.
  std::string family;
  Encoder encoder;
  /// The checkpoint's class name without the family's name, such as "ForMaskedLM".
  std::string classSuffix;
};

Encoder defineBert(Config &config);
Encoder defineDeit(Config &config);
Encoder defineDistilBert(Config &config);
Encoder defineElectra(Config &config);
Encoder defineModernBert(Config &config);
Encoder defineMpNet(Config &config);
Encoder defineRoberta(Config &config);
Encoder defineVit(Config &config);
Encoder defineWav2Vec2(Config &config);
Encoder defineWhisper(Config &config);
Encoder defineXlmRoberta(Config &config);

} // namespace kiln
