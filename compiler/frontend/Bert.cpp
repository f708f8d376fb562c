// BERT, as `transformers` defines BertModel.
#include "compiler/frontend/Encoder.h"

namespace kiln {
namespace {

struct Bert {
  explicit Bert(Config &config)
      : vocabulary(config.getSize("vocab_size", 30522, maxVocabulary)),
        positions(config.getSize("max_position_embeddings", 512, maxPositions)),
        tokenTypes(config.getSize("type_vocab_size", 2, maxVocabulary)),
        layers(config.getSize("num_hidden_layers", 12, maxLayers)),
        hidden(config.getSize("hidden_size", 768, maxWidth)),
        intermediate(config.getSize("intermediate_size", 3072, maxWidth)),
        paddingId(config.getPaddingId(vocabulary)),
        epsilon(config.getNumber("layer_norm_eps", 1e-12)),
        dropout(config.getRate("hidden_dropout_prob", 0.1)),
        activation(config.getActivation("hidden_act")),
        attention{config.getHeads("num_attention_heads", 12, hidden),
                  config.getSwitch("is_decoder", false),
                  config.getRate("attention_probs_dropout_prob", 0.1)} {
    config.require("position_embedding_type", "absolute");
    config.require("add_cross_attention", false);
    config.require("pruned_heads", Json::object());
  }

  Value embed(const Module &m) const {
    Value words = m["word_embeddings"].embedding("input_ids", {vocabulary, hidden, paddingId});
    Value types = m["token_type_embeddings"].embedding("token_type_ids", {tokenTypes, hidden});
    Value places = m["position_embeddings"].embedding("position_ids", {positions, hidden});
    Value x = m["LayerNorm"].layerNorm(m.add(m.add(words, types), places), epsilon);
    return m["dropout"].dropout(x, dropout);
  }

  Value attend(const Module &m, Value x) const {
    Value query = m["query"].linear(x, hidden);
    Value key = m["key"].linear(x, hidden);
    Value value = m["value"].linear(x, hidden);
    return m.attention(query, key, value, attention);
  }

  Value output(const Module &m, Value x, Value residual) const {
    x = m["dropout"].dropout(m["dense"].linear(x, hidden), dropout);
    return m["LayerNorm"].layerNorm(m.add(x, residual), epsilon);
  }

  Value layer(const Module &m, Value x) const {
    x = output(m["attention.output"], attend(m["attention.self"], x), x);
    Value wide = m["intermediate.dense"].linear(x, intermediate);
    wide = m["intermediate.intermediate_act_fn"].activation(wide, activation);
    return output(m["output"], wide, x);
  }

  Value operator()(const Module &root) const {
    Module m = root.base("bert");
    Value x = embed(m["embeddings"]);
    for (int64_t i = 0; i < layers; ++i)
      x = layer(m["encoder.layer"].layer(i), x);
    return x;
  }

  Value predictTokens(const Module &root, Value x) const {
    Module m = root["cls.predictions"];
    x = m["transform.dense"].linear(x, hidden);
    x = m["transform.transform_act_fn"].activation(x, activation);
    x = m["transform.LayerNorm"].layerNorm(x, epsilon);
    return m["decoder"].tiedLinear(x, "bert.embeddings.word_embeddings.weight", m);
  }

  int64_t vocabulary, positions, tokenTypes, layers, hidden, intermediate, paddingId;
  double epsilon, dropout;
  graph::Activation activation;
  SelfAttention attention;
};

} // namespace

Encoder defineBert(Config &config) {
  Bert bert(config);
  return {.encode = bert,
          .predictTokens = std::bind_front(&Bert::predictTokens, bert),
          .decoderPath = "cls.predictions.decoder",
          .className = "Bert",
          .prefix = "bert",
          .vocabulary = bert.vocabulary,
          .tokenTypes = bert.tokenTypes,
          .positions = bert.positions,
          .isCausal = bert.attention.isCausal};
}

} // namespace kiln
