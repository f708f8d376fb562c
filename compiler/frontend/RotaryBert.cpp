// The layers of NomicBertModel and GteModel, as `transformers` defines them.
#include "compiler/frontend/RotaryBert.h"

#include "compiler/frontend/Bert.h"

namespace kiln {

RotaryBert::RotaryBert(Config &config, const RotaryBertForm &form)
    : form(form), vocabulary(config.getSize("vocab_size", form.vocabulary, maxVocabulary)),
      positions(config.getSize("max_position_embeddings", form.positions, maxPositions)),
      tokenTypes(config.getInteger("type_vocab_size", form.tokenTypes, 0, maxVocabulary)),
      paddingId(config.getPaddingId(vocabulary, form.paddingId)),
      layers(config.getSize("num_hidden_layers", 12, maxLayers)),
      hidden(config.getSize("hidden_size", 768, maxWidth)),
      intermediate(config.getSize("intermediate_size", 3072, maxWidth)),
      epsilon(config.getNumber("layer_norm_eps", 1e-12)),
      dropout(config.getRate("hidden_dropout_prob", form.dropout)),
      activation(config.getActivation("hidden_act", form.activation)),
      attention{.heads = config.getSize("num_attention_heads", 12, maxHeads),
                .dropout = config.getRate("attention_probs_dropout_prob", 0)},
      headSize(config.getRotaryHeadSize(hidden / attention.heads)), rotary(config.getRotary()) {}

Value RotaryBert::embed(const Module &m) const {
  Value x = m["word_embeddings"].embedding("input_ids", {vocabulary, hidden, paddingId});
  if (tokenTypes > 0)
    x = m.add(x, m["token_type_embeddings"].embedding("token_type_ids", {tokenTypes, hidden}));
  return m["dropout"].dropout(m["LayerNorm"].layerNorm(x, epsilon), dropout);
}

Value RotaryBert::attend(const Module &m, Value x, RotaryAngles angles) const {
  int64_t width = attention.heads * headSize;
  Value query = m.rotate(m["q_proj"].linear(x, width, form.hasBias), angles);
  Value key = m.rotate(m["k_proj"].linear(x, width, form.hasBias), angles);
  Value value = m["v_proj"].linear(x, width, form.hasBias);
  return m["o_proj"].linear(m.attention(query, key, value, attention), hidden, form.hasBias);
}

Value RotaryBert::feedForward(const Module &m, Value x) const {
  x = m.gatedProjection(x, intermediate, activation);
  if (form.dropsInFeedForward)
    x = m["dropout"].dropout(x, dropout);
  return m["down_proj"].linear(x, hidden, form.hasBias);
}

Value RotaryBert::layer(const Module &m, Value x, RotaryAngles angles) const {
  Value attended = m["post_attention_dropout"].dropout(attend(m["self_attn"], x, angles), dropout);
  x = m["post_attention_layernorm"].layerNorm(m["self_attn"].add(x, attended), epsilon);
  Value mixed = m["post_mlp_dropout"].dropout(feedForward(m["mlp"], x), dropout);
  return m["post_mlp_layernorm"].layerNorm(m["mlp"].add(x, mixed), epsilon);
}

Value RotaryBert::operator()(const Module &m) const {
  Value x = embed(m["embeddings"]);
  RotaryAngles angles = m["rotary_emb"].rotaryAngles(headSize, rotary);
  for (int64_t i = 0; i < layers; ++i)
    x = layer(m["layers"].layer(i), x, angles);
  return x;
}

Encoder RotaryBert::describe(const std::string &prefix) const {
  RateReader headDropout = [rate = dropout](Config &config) {
    return config.getOptionalRate("classifier_dropout", rate);
  };
  return {.encode = *this,
          .classify = BertClassifier{prefix},
          .scoreSpans = nullptr,
          .prefix = prefix,
          .vocabulary = vocabulary,
          .tokenTypes = tokenTypes,
          .positions = positions,
          .sequenceDropout = headDropout,
          .tokenDropout = headDropout};
}

} // namespace kiln
