// Qwen3, as `transformers` defines Qwen3Model.
#include "compiler/frontend/GroupedLayers.h"

namespace kiln {
namespace {

struct Qwen3 : GroupedLayers {
  explicit Qwen3(Config &config)
      : GroupedLayers(config, {.vocabulary = 151936,
                               .positions = 32768,
                               .layers = 32,
                               .hidden = 4096,
                               .intermediate = 22016,
                               .heads = 32,
                               .keyHeads = 32,
                               .headSize = 128,
                               .activationKey = "hidden_act",
                               .activation = "silu"}),
        rotary(config.getRotary()) {
    if (!llvm::is_contained(slides, true))
      return;
    if (!config.getSwitch("use_sliding_window", false))
      config.refuse("use_sliding_window", "true, since layer_types has a sliding layer");
    // The window counts the query itself.
    attention.window = config.getSize("sliding_window", 4096, maxPositions) - 1;
  }

  Value operator()(const Module &model) const {
    Value x = embed(model);
    RotaryAngles angles = model["rotary_emb"].rotaryAngles(headSize, rotary);
    for (size_t i = 0; i < slides.size(); ++i) {
      Module m = model["layers"].layer(i);
      Value y = m["input_layernorm"].rmsNorm(x, norm);
      x = m["self_attn"].add(x, attend(m["self_attn"], y, angles, slides[i]));
      y = m["post_attention_layernorm"].rmsNorm(x, norm);
      x = m["mlp"].add(x, feedForward(m["mlp"], y));
    }
    return model["norm"].rmsNorm(x, norm);
  }

  RotaryFrequencies rotary;
};

} // namespace

Encoder defineQwen3(Config &config) {
  Qwen3 qwen(config);
  Encoder encoder = qwen.describe();
  encoder.encode = qwen;
  encoder.classifyTokens = LinearHead{"score", "dropout"};
  encoder.tokenDropout = [](Config &config) {
    return config.getOptionalRate("classifier_dropout",
                                  config.getOptionalRate("hidden_dropout", 0.1));
  };
  encoder.tokenBias = [](Config &config) {
    return config.getSwitch("token_classification_bias", true);
  };
  encoder.scoreSpans = LinearHead{"qa_outputs"};
  encoder.spanPrefix = "transformer";
  encoder.tiesWeightsByDefault = false;
  return encoder;
}

} // namespace kiln
