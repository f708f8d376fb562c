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
  bool hasBias = true;
};

/// Builds a head that scores the labels from each of `rows`.
using Classifier = std::function<Value(const Module &root, Value rows, ClassifierForm)>;

/// A head of one linear layer, with a dropout before it unless `dropoutPath` is null.
struct LinearHead {
  Value operator()(const Module &root, Value x, ClassifierForm form) const {
    if (dropoutPath)
      x = root[dropoutPath].dropout(x, form.dropout);
    return root[path].linear(x, form.labels, form.hasBias);
  }

  const char *path, *dropoutPath = nullptr;
};

/// The rows of a sequence from which its head scores the labels. All of them give their mean.
struct ClassifiedRows {
  pef::ClassifiedRows kind = pef::ClassifiedRows::First;
  int64_t skippedId = -1;
};

/// A module that checkpoints may store under another name, as pef::Renaming describes.
struct Renaming {
  std::string stored;
  std::vector<std::string> names;
};

/// One file defines each family, and one row of the table in Model.cpp names it. A head is null if
/// the family lacks it.
struct Encoder {
  /// Builds the hidden state of each token, under the module that holds the encoder.
  std::function<Value(const Module &base)> encode;
  /// Builds the family's own head, which scores the vocabulary from hidden states.
  std::function<Value(const Module &root, Value hidden)> predictTokens;
  /// The heads that score labels for each sequence, tags for each token, and answer spans.
  Classifier classify;
  Classifier classifyTokens = LinearHead{"classifier", "dropout"};
  Classifier scoreSpans = LinearHead{"qa_outputs"};
  std::function<ClassifiedRows(Config &)> classifiedRows = [](Config &) {
    return ClassifiedRows();
  };
  /// Builds all the entry points of a speech model, for batches of this size.
  std::function<void(GraphBuilder &, int64_t batchSize)> recognize;
  /// Builds the entry point of an imported model that gives image features.
  std::function<void(GraphBuilder &)> buildForward;
  /// Present in an imported model, whose `encode` includes the head and gives the task's outputs.
  std::function<GraphOptions(GraphOptions)> adapt;
  /// The modules that hold the losses: the last layer of `predictTokens`, and the other heads.
  std::string decoderPath, classifierPath = "classifier", spanPath = "qa_outputs";

  /// The start of the family's class names in `transformers`, from the table in Model.cpp.
  std::string className;
  /// The same for its causal class.
  std::string causalClassName;
  /// The start of its parameter names, and another for question answering if that differs.
  std::string prefix, spanPrefix;
  std::vector<Renaming> renamings;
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
  /// The setting that makes it so.
  std::string causalSetting = "is_decoder=true";
  /// Whether `predictTokens` is only for the next token, so that there is no masked language model.
  bool isDecoder = false;
  bool tiesWeightsByDefault = true;
  /// The default of --max_seq_length, for a family that can take more.
  int64_t usualLength = maxPositions;

  /// The rate of a dropout in the question-answering head.
  double spanDropout = 0;
  /// The rates in the heads that classify sequences and tokens.
  RateReader sequenceDropout, tokenDropout;
  std::function<bool(Config &)> tokenBias = [](Config &) { return true; };

  /// The hidden states of a model with a head, which holds the encoder under `prefix`.
  Value encodeUnder(const Module &root) const { return encode(root.base(prefix)); }
  /// A description with only the fields by which tensors are found in a checkpoint.
  pef::ModelT describeNames() const;
  bool isImported() const { return adapt != nullptr; }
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
Encoder defineDeberta(Config &config);
Encoder defineDeit(Config &config);
Encoder defineDistilBert(Config &config);
Encoder defineElectra(Config &config);
Encoder defineGemma3(Config &config);
Encoder defineGte(Config &config);
Encoder defineModernBert(Config &config);
Encoder defineMpNet(Config &config);
Encoder defineNomicBert(Config &config);
Encoder defineQwen3(Config &config);
Encoder defineRoberta(Config &config);
Encoder defineVit(Config &config);
Encoder defineWav2Vec2(Config &config);
Encoder defineWhisper(Config &config);
Encoder defineXlmRoberta(Config &config);

} // namespace kiln
