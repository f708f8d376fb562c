// ModernBERT, as `transformers` defines ModernBertModel: rotary embeddings, gated feed-forward
// layers, a norm before each block, and a sliding window in most layers.
#include "compiler/frontend/Encoder.h"

#include <cmath>

namespace kiln {
namespace {

struct ModernBert {
  explicit ModernBert(Config &config)
      : vocabulary(config.getSize("vocab_size", 50368, maxVocabulary)),
        paddingId(config.getPaddingId(vocabulary, 50283)),
        hidden(config.getSize("hidden_size", 768, maxWidth)),
        intermediate(config.getSize("intermediate_size", 1152, maxWidth)),
        heads(config.getRotaryHeads("num_attention_heads", 12, hidden)),
        window(config.getSize("local_attention", 128, 2 * maxPositions) / 2),
        slides(config.getSlidingLayers(config.getSize("num_hidden_layers", 22, maxLayers))),
        globalRotary(config.getRotary(false)), localRotary(config.getRotary(true)),
        epsilon(config.getNumber("norm_eps", 1e-5)),
        embeddingDropout(config.getRate("embedding_dropout", 0)),
        attentionDropout(config.getRate("attention_dropout", 0)),
        mlpDropout(config.getRate("mlp_dropout", 0)),
        normBias(config.getSwitch("norm_bias", false)),
        attentionBias(config.getSwitch("attention_bias", false)),
        mlpBias(config.getSwitch("mlp_bias", false)),
        headBias(config.getSwitch("classifier_bias", false)),
        decoderBias(config.getSwitch("decoder_bias", true)),
        activation(config.getActivation("hidden_activation")),
        headActivation(config.getActivation("classifier_activation")),
        input{config.getInitializerRange(), config.getInitializerCutoff()},
        output{input.deviation / std::sqrt(2 * slides.size()), input.cutoff} {}

  Value norm(const Module &m, Value x) const { return m.layerNorm(x, epsilon, normBias); }

  Value attend(const Module &m, Value x, RotaryAngles angles, bool isSliding) const {
    SelfAttention form{.heads = heads, .dropout = attentionDropout};
    if (isSliding)
      form.window = window;
    x = m.rotaryAttention(m["Wqkv"].linear(x, 3 * hidden, attentionBias), angles, form);
    x = m["Wo"].initializedFrom(output).linear(x, hidden, attentionBias);
    return m["out_drop"].dropout(x, attentionDropout);
  }

  Value feedForward(const Module &m, Value x) const {
    x = m["act"].gatedActivation(m["Wi"].linear(x, 2 * intermediate, mlpBias), activation);
    x = m["drop"].dropout(x, mlpDropout);
    return m["Wo"].initializedFrom(output).linear(x, hidden, mlpBias);
  }

  Value operator()(const Module &base) const {
    Module model = base.initializedFrom(input);
    Value x =
        model["embeddings.tok_embeddings"].embedding("input_ids", {vocabulary, hidden, paddingId});
    x = model["embeddings.drop"].dropout(norm(model["embeddings.norm"], x), embeddingDropout);
    RotaryAngles global = model["rotary_emb"].rotaryAngles(hidden / heads, globalRotary);
    RotaryAngles local = model["rotary_emb"].rotaryAngles(hidden / heads, localRotary);
    for (size_t i = 0; i < slides.size(); ++i) {
      Module m = model["layers"].layer(i);
      Value normed = i == 0 ? x : norm(m["attn_norm"], x);
      x = m["attn"].add(x, attend(m["attn"], normed, slides[i] ? local : global, slides[i]));
      x = m["mlp"].add(x, feedForward(m["mlp"], norm(m["mlp_norm"], x)));
    }
    return norm(model["final_norm"], x);
  }

  /// ModernBertPredictionHead, with which every head starts.
  Value transform(const Module &m, Value x) const {
    x = m["dense"].initializedFrom(output).linear(x, hidden, headBias);
    return norm(m["norm"], m["act"].activation(x, headActivation));
  }

  Value predictTokens(const Module &root, Value x) const {
    constexpr const char *embedding = "model.embeddings.tok_embeddings.weight";
    Module m = root["decoder"].initializedFrom(output);
    x = transform(root["head"], x);
    return decoderBias ? m.tiedLinear(x, embedding, m)
                       : m.linear(x, m.tiedWeight(embedding), /*bias=*/nullptr);
  }

  Value classify(const Module &root, Value x, ClassifierForm form) const {
    x = root["drop"].dropout(transform(root["head"], x), form.dropout);
    TruncatedNormal last{1 / std::sqrt(hidden), input.cutoff};
    return root["classifier"].initializedFrom(last).linear(x, form.labels);
  }

  int64_t vocabulary, paddingId, hidden, intermediate, heads, window;
  std::vector<bool> slides;
  RotaryFrequencies globalRotary, localRotary;
  double epsilon, embeddingDropout, attentionDropout, mlpDropout;
  bool normBias, attentionBias, mlpBias, headBias, decoderBias;
  graph::Activation activation, headActivation;
  /// The initializers of the layers that read the residual stream, and of those that add to it.
  TruncatedNormal input, output;
};

} // namespace

Encoder defineModernBert(Config &config) {
  ModernBert model(config);
  double headDropout = config.getRate("classifier_dropout", 0);
  Encoder encoder;
  encoder.encode = model;
  encoder.predictTokens = std::bind_front(&ModernBert::predictTokens, model);
  encoder.classify = encoder.classifyTokens = encoder.scoreSpans =
      std::bind_front(&ModernBert::classify, model);
  encoder.classifiedRows = [](Config &config) {
    bool isMean = config.getChoice("classifier_pooling", {"cls", "mean"}) == "mean";
    return ClassifiedRows{isMean ? pef::ClassifiedRows::All : pef::ClassifiedRows::First};
  };
  encoder.spanPath = "classifier";
  encoder.spanDropout = headDropout;
  encoder.sequenceDropout = encoder.tokenDropout = [=](Config &) { return headDropout; };
  encoder.decoderPath = "decoder";
  encoder.prefix = "model";
  encoder.vocabulary = model.vocabulary;
  encoder.positions = config.getSize("max_position_embeddings", 8192, maxPositions);
  return encoder;
}

} // namespace kiln
