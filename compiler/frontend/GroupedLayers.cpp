// The blocks and the heads of Qwen3Model and Gemma3TextModel, as `transformers` defines them.
#include "compiler/frontend/GroupedLayers.h"

namespace kiln {

GroupedLayers::GroupedLayers(Config &config, const GroupedForm &form)
    : vocabulary(config.getSize("vocab_size", form.vocabulary, maxVocabulary)),
      positions(config.getSize("max_position_embeddings", form.positions, maxPositions)),
      hidden(config.getSize("hidden_size", form.hidden, maxWidth)),
      intermediate(config.getSize("intermediate_size", form.intermediate, maxWidth)),
      headSize(config.getRotaryHeadSize(form.headSize)),
      paddingId(config.getPaddingId(vocabulary, form.paddingId)), usualPaddingId(form.paddingId),
      slides(config.getSlidingLayers(config.getSize("num_hidden_layers", form.layers, maxLayers))),
      norm{config.getNumber("rms_norm_eps", 1e-6), form.normOffset},
      attentionBias(config.getSwitch("attention_bias", false)),
      activation(config.getActivation(form.activationKey, form.activation)),
      attention{.heads = config.getSize("num_attention_heads", form.heads, maxHeads),
                .isCausal = true,
                .dropout = config.getRate("attention_dropout", 0)} {
  constexpr const char *key = "num_key_value_heads";
  keyHeads = config.findPositive(key, form.keyHeads) ? config.getSize(key, form.keyHeads, maxHeads)
                                                     : attention.heads;
  if (attention.heads % keyHeads != 0)
    config.refuse(key, fmt::format("a divisor of num_attention_heads, {}", attention.heads));
}

Value GroupedLayers::embed(const Module &m) const {
  return m["embed_tokens"].embedding("input_ids", {vocabulary, hidden, paddingId});
}

Value GroupedLayers::attend(const Module &m, Value x, RotaryAngles angles, bool isSliding) const {
  Value query = m["q_proj"].linear(x, attention.heads * headSize, attentionBias);
  query = m.rotate(m["q_norm"].rmsNorm(query, norm, headSize), angles);
  Value key = m["k_proj"].linear(x, keyHeads * headSize, attentionBias);
  key = m.rotate(m["k_norm"].rmsNorm(key, norm, headSize), angles);
  Value value = m["v_proj"].linear(x, keyHeads * headSize, attentionBias);
  SelfAttention form = attention;
  if (!isSliding)
    form.window.reset();
  return m["o_proj"].linear(m.attention(query, key, value, form), hidden, attentionBias);
}

Value GroupedLayers::feedForward(const Module &m, Value x) const {
  x = m.gatedProjection(x, intermediate, activation);
  return m["down_proj"].linear(x, hidden, /*hasBias=*/false);
}

Value GroupedLayers::predictTokens(const Module &root, Value x) {
  Module m = root["lm_head"];
  return m.linear(x, m.tiedWeight("model.embed_tokens.weight"), /*bias=*/nullptr);
}

Encoder GroupedLayers::describe() const {
  auto classify = [](const Module &root, Value x, ClassifierForm form) {
    return root["score"].linear(x, form.labels, /*hasBias=*/false);
  };
  auto classifiedRows = [*this](Config &config) {
    return ClassifiedRows{pef::ClassifiedRows::Last,
                          config.getOptionalId("pad_token_id", usualPaddingId, vocabulary)};
  };
  return {.predictTokens = predictTokens,
          .classify = classify,
          .classifyTokens = nullptr,
          .scoreSpans = nullptr,
          .classifiedRows = classifiedRows,
          .decoderPath = "lm_head",
          .classifierPath = "score",
          .prefix = "model",
          .vocabulary = vocabulary,
          .positions = positions,
          .isCausal = attention.isCausal,
          .isDecoder = true,
          .sequenceDropout = [](Config &) { return 0.0; }};
}

} // namespace kiln
