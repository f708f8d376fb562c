// BERT, as `transformers` defines BertModel.
#include "compiler/frontend/BertLayers.h"

namespace kiln {
namespace {

struct Bert : BertLayers {
  explicit Bert(Config &config)
      : BertLayers(config, {}), paddingId(config.getPaddingId(vocabulary)) {}

  Value operator()(const Module &m) const {
    return transform(m["encoder"], embed(m["embeddings"], {vocabulary, hidden, paddingId}));
  }

  Value predictTokens(const Module &root, Value x) const {
    Module m = root["cls.predictions"];
    x = m["transform.dense"].linear(x, hidden);
    x = m["transform.transform_act_fn"].activation(x, activation);
    x = m["transform.LayerNorm"].layerNorm(x, epsilon);
    return m["decoder"].tiedLinear(x, "bert.embeddings.word_embeddings.weight", m);
  }

  /// The pooler counts as part of the head, since the checkpoints of the other heads lack it.
  Value classify(const Module &root, Value x, ClassifierForm form) const {
    Module pooler = root["bert.pooler"];
    x = pooler["activation"].activation(pooler["dense"].linear(x, hidden), graph::Activation::Tanh);
    return root["classifier"].linear(root["dropout"].dropout(x, form.dropout), form.labels);
  }

  int64_t paddingId;
};

} // namespace

Encoder defineBert(Config &config) {
  Bert bert(config);
  Encoder encoder = bert.describe();
  encoder.encode = bert;
  encoder.predictTokens = std::bind_front(&Bert::predictTokens, bert);
  encoder.classify = std::bind_front(&Bert::classify, bert);
  encoder.decoderPath = "cls.predictions.decoder";
  encoder.prefix = "bert";
  encoder.causalSuffix = "LMHeadModel";
  return encoder;
}

} // namespace kiln
