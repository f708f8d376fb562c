// BERT, as `transformers` defines BertModel.
#include "compiler/frontend/Bert.h"

namespace kiln {

BertLayers::BertLayers(Config &config, const BertDefaults &defaults)
    : vocabulary(config.getSize("vocab_size", defaults.vocabulary, maxVocabulary)),
      positions(config.getSize("max_position_embeddings", 512, maxPositions)),
      tokenTypes(config.getSize("type_vocab_size", 2, maxVocabulary)),
      layers(config.getSize("num_hidden_layers", 12, maxLayers)),
      hidden(config.getSize("hidden_size", defaults.hidden, maxWidth)),
      intermediate(config.getSize("intermediate_size", defaults.intermediate, maxWidth)),
      epsilon(config.getNumber("layer_norm_eps", 1e-12)),
      dropout(config.getRate("hidden_dropout_prob", 0.1)),
      activation(config.getActivation("hidden_act")),
      attention{config.getHeads("num_attention_heads", defaults.heads, hidden),
                config.getSwitch("is_decoder", false),
                config.getRate("attention_probs_dropout_prob", 0.1)} {}

Value BertLayers::embed(const Module &m, const EmbeddingTable &words,
                        int64_t paddingPosition) const {
  Value x = m["word_embeddings"].embedding("input_ids", words);
  Value types = m["token_type_embeddings"].embedding("token_type_ids", {tokenTypes, words.width});
  Value places =
      m["position_embeddings"].embedding("position_ids", {positions, words.width, paddingPosition});
  x = m["LayerNorm"].layerNorm(m.add(m.add(x, types), places), epsilon);
  return m["dropout"].dropout(x, dropout);
}

Value BertLayers::attend(const Module &m, Value x) const {
  Value query = m["query"].linear(x, hidden);
  Value key = m["key"].linear(x, hidden);
  Value value = m["value"].linear(x, hidden);
  return m.attention(query, key, value, attention);
}

Value BertLayers::output(const Module &m, Value x, Value residual) const {
  x = m["dropout"].dropout(m["dense"].linear(x, hidden), dropout);
  return m["LayerNorm"].layerNorm(m.add(x, residual), epsilon);
}

Value BertLayers::layer(const Module &m, Value x) const {
  x = output(m["attention.output"], attend(m["attention.self"], x), x);
  Value wide = m["intermediate.dense"].linear(x, intermediate);
  wide = m["intermediate.intermediate_act_fn"].activation(wide, activation);
  return output(m["output"], wide, x);
}

Value BertLayers::transform(const Module &m, Value x) const {
  for (int64_t i = 0; i < layers; ++i)
    x = layer(m["layer"].layer(i), x);
  return x;
}

Encoder BertLayers::describe() const {
  RateReader headDropout = [rate = dropout](Config &config) {
    return config.getOptionalRate("classifier_dropout", rate);
  };
  return {.vocabulary = vocabulary,
          .tokenTypes = tokenTypes,
          .positions = positions,
          .isCausal = attention.isCausal,
          .sequenceDropout = headDropout,
          .tokenDropout = headDropout};
}

Value BertClassifier::operator()(const Module &root, Value x, ClassifierForm form) const {
  Module pooler = root[prefix]["pooler"];
  x = pooler["dense"].linear(x, getWidth(x));
  x = pooler["activation"].activation(x, graph::Activation::Tanh);
  return LinearHead{"classifier", "dropout"}(root, x, form);
}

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

  int64_t paddingId;
};

} // namespace

Encoder defineBert(Config &config) {
  Bert bert(config);
  Encoder encoder = bert.describe();
  encoder.encode = bert;
  encoder.predictTokens = std::bind_front(&Bert::predictTokens, bert);
  encoder.classify = BertClassifier{"bert"};
  encoder.decoderPath = "cls.predictions.decoder";
  encoder.prefix = "bert";
  encoder.causalSuffix = "LMHeadModel";
  return encoder;
}

} // namespace kiln
