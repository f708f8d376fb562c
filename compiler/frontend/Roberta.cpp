// RoBERTa, as `transformers` defines RobertaModel: BERT's layers, with positions that start after
// the padding id. XLM-RoBERTa and CamemBERT differ from it in their tokenizers alone.
#include "compiler/frontend/Bert.h"
#include "compiler/frontend/RobertaHeads.h"

namespace kiln {
namespace {

struct Roberta : BertLayers {
  Roberta(Config &config, const BertDefaults &defaults)
      : BertLayers(config, defaults),
        paddingId(config.getId("pad_token_id", 1, std::min(vocabulary, positions - 1))) {}

  Value operator()(const Module &m) const {
    Value x = embed(m["embeddings"], {vocabulary, hidden, paddingId}, paddingId);
    return transform(m["encoder"], x);
  }

  int64_t paddingId;
};

Encoder describeRoberta(Config &config, const BertDefaults &defaults) {
  Roberta roberta(config, defaults);
  Encoder encoder = roberta.describe();
  encoder.encode = roberta;
  encoder.predictTokens = RobertaLmHead{"roberta", roberta.epsilon};
  encoder.classify = RobertaClassifier();
  encoder.decoderPath = RobertaLmHead::decoderPath;
  encoder.prefix = "roberta";
  encoder.uncountedId = roberta.paddingId;
  return encoder;
}

} // namespace

Encoder defineRoberta(Config &config) { return describeRoberta(config, {.vocabulary = 50265}); }

Encoder defineXlmRoberta(Config &config) { return describeRoberta(config, {}); }

} // namespace kiln
