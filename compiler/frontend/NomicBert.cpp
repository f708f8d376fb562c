// NomicBERT, as `transformers` defines NomicBertModel.
#include "compiler/frontend/RotaryBert.h"

namespace kiln {

Encoder defineNomicBert(Config &config) {
  RotaryBert nomic(config, {.vocabulary = 30528,
                            .positions = 2048,
                            .tokenTypes = 2,
                            .paddingId = 0,
                            .activation = "silu",
                            .dropout = 0});
  Encoder encoder = nomic.describe("nomic_bert");
  encoder.predictTokens = [nomic](const Module &root, Value x) {
    Module m = root["cls.predictions"];
    x = m["transform.dense"].linear(x, nomic.hidden);
    x = m["transform.transform_act_fn"].activation(x, nomic.activation);
    x = m["transform.layer_norm"].layerNorm(x, nomic.epsilon);
    return m["decoder"].tiedLinear(x, "nomic_bert.embeddings.word_embeddings.weight", m);
  };
  encoder.decoderPath = "cls.predictions.decoder";
  encoder.renamings = {{"encoder.layers", {"layers"}},
                       {"emb_ln", {"embeddings.LayerNorm"}},
                       {"attn.Wqkv", {"self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"}},
                       {"attn.out_proj", {"self_attn.o_proj"}},
                       {"norm1", {"post_attention_layernorm"}},
                       {"fc11", {"up_proj"}},
                       {"fc12", {"gate_proj"}},
                       {"fc2", {"down_proj"}},
                       {"norm2", {"post_mlp_layernorm"}}};
  return encoder;
}

} // namespace kiln
