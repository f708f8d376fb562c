// Gemma 3, as `transformers` defines Gemma3TextModel: a norm before and after each block, and a
// sliding window in most layers. EmbeddingGemma is its bidirectional form.
#include "compiler/frontend/GroupedLayers.h"

#include <cmath>

namespace kiln {
namespace {

struct Gemma3 : GroupedLayers {
  explicit Gemma3(Config &config)
      : GroupedLayers(config, {.vocabulary = 262208,
                               .positions = 131072,
                               .layers = 26,
                               .hidden = 2304,
                               .intermediate = 9216,
                               .heads = 8,
                               .keyHeads = 4,
                               .headSize = 256,
                               .activationKey = "hidden_activation",
                               .activation = "gelu_pytorch_tanh",
                               .paddingId = 0,
                               .normOffset = 1}),
        globalRotary(config.getRotary(false)), localRotary(config.getRotary(true)),
        logitCap(config.findPositive("final_logit_softcapping")) {
    attention.isCausal = !config.getSwitch("use_bidirectional_attention", false);
    attention.scale = 1 / std::sqrt(config.getSize("query_pre_attn_scalar", 256, maxWidth));
    if (!llvm::is_contained(slides, true))
      return;
    // A causal window counts the query itself, and a bidirectional one has half on each side.
    int64_t window = config.getSize("sliding_window", 4096, maxPositions);
    attention.window = attention.isCausal ? window - 1 : window / 2;
  }

  Value operator()(const Module &model) const {
    Value x = model["embed_tokens"].scale(embed(model), std::sqrt(hidden));
    RotaryAngles global = model["rotary_emb"].rotaryAngles(headSize, globalRotary);
    RotaryAngles local = model["rotary_emb"].rotaryAngles(headSize, localRotary);
    for (size_t i = 0; i < slides.size(); ++i) {
      Module m = model["layers"].layer(i);
      Value y = m["input_layernorm"].rmsNorm(x, norm);
      y = attend(m["self_attn"], y, slides[i] ? local : global, slides[i]);
      x = m["self_attn"].add(x, m["post_attention_layernorm"].rmsNorm(y, norm));
      y = feedForward(m["mlp"], m["pre_feedforward_layernorm"].rmsNorm(x, norm));
      x = m["mlp"].add(x, m["post_feedforward_layernorm"].rmsNorm(y, norm));
    }
    return model["norm"].rmsNorm(x, norm);
  }

  Value predictCapped(const Module &root, Value x) const {
    Module m = root["lm_head"];
    x = predictTokens(root, x);
    if (!logitCap)
      return x;
    return m.scale(m.activation(m.scale(x, 1 / *logitCap), graph::Activation::Tanh), *logitCap);
  }

  RotaryFrequencies globalRotary, localRotary;
  std::optional<double> logitCap;
};

} // namespace

Encoder defineGemma3(Config &config) {
  Gemma3 gemma(config);
  Encoder encoder = gemma.describe();
  encoder.encode = gemma;
  encoder.predictTokens = std::bind_front(&Gemma3::predictCapped, gemma);
  encoder.causalSetting = "use_bidirectional_attention=false";
  return encoder;
}

} // namespace kiln
