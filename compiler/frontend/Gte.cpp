// GTE, as `transformers` defines GteModel.
#include "compiler/frontend/RotaryBert.h"

namespace kiln {

Encoder defineGte(Config &config) {
  RotaryBert gte(config, {.vocabulary = 250048,
                          .positions = 8192,
                          .tokenTypes = 1,
                          .paddingId = 1,
                          .activation = "gelu",
                          .dropout = 0.1,
                          .hasBias = true,
                          .dropsInFeedForward = true});
  Encoder encoder = gte.describe("gte");
  encoder.predictTokens = [gte](const Module &root, Value x) {
    Module m = root["lm_head"];
    x = m.activation(m["dense"].linear(x, gte.hidden), graph::Activation::Gelu);
    x = m["layer_norm"].layerNorm(x, gte.epsilon);
    return m["decoder"].tiedLinear(x, "gte.embeddings.word_embeddings.weight", m["decoder"]);
  };
  encoder.decoderPath = "lm_head.decoder";
  encoder.renamings = {
      {"new", {"gte"}},
      {"encoder.layer", {"layers"}},
      {"attention.qkv_proj", {"self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"}},
      {"attention.o_proj", {"self_attn.o_proj"}},
      {"attn_ln", {"post_attention_layernorm"}},
      {"up_gate_proj", {"up_proj", "gate_proj"}},
      {"mlp_ln", {"post_mlp_layernorm"}},
      {"lm_head.norm", {"lm_head.layer_norm"}}};
  return encoder;
}

} // namespace kiln
