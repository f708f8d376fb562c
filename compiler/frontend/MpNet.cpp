// MPNet, as `transformers` defines MPNetModel. All its layers use one relative position bias.
#include "compiler/frontend/RobertaHeads.h"

#include "runtime/base/Error.h"

namespace kiln {
namespace {

struct MpNet {
  /// `transformers` hard-codes this id, whatever the config says.
  static constexpr int64_t paddingId = 1;
  /// The least distance in each bucket after the first: eight buckets of one distance each, then
  /// eight that each reach √2 times as far as the last. The keys after a query have as many again.
  static constexpr std::array<int64_t, 15> limits{1,  2,  3,  4,  5,  6,  7, 8,
                                                  12, 16, 23, 32, 46, 64, 91};
  static constexpr int64_t buckets = 2 * (limits.size() + 1);

  static int64_t getBucket(int64_t distance) {
    return llvm::upper_bound(limits, std::abs(distance)) - limits.begin() +
           (distance < 0 ? buckets / 2 : 0);
  }

  explicit MpNet(Config &config)
      : vocabulary(config.getSize("vocab_size", 30527, maxVocabulary)),
        positions(config.getSize("max_position_embeddings", 512, maxPositions)),
        layers(config.getSize("num_hidden_layers", 12, maxLayers)),
        hidden(config.getSize("hidden_size", 768, maxWidth)),
        intermediate(config.getSize("intermediate_size", 3072, maxWidth)),
        epsilon(config.getNumber("layer_norm_eps", 1e-12)),
        dropout(config.getRate("hidden_dropout_prob", 0.1)),
        activation(config.getActivation("hidden_act")),
        attention{config.getHeads("num_attention_heads", 12, hidden), /*isCausal=*/false,
                  config.getRate("attention_probs_dropout_prob", 0.1)} {
    if (vocabulary <= paddingId || positions <= paddingId + 1)
      throw badInput("MPNet's padding has the id 1, so it needs a vocab_size of at least 2 and "
                     "max_position_embeddings of at least 3");
  }

  Value embed(const Module &m) const {
    Value words = m["word_embeddings"].embedding("input_ids", {vocabulary, hidden, paddingId});
    Value places =
        m["position_embeddings"].embedding("position_ids", {positions, hidden, paddingId});
    return m["dropout"].dropout(m["LayerNorm"].layerNorm(m.add(words, places), epsilon), dropout);
  }

  Value attend(const Module &m, Value x, const RelativeTerms &bias) const {
    Value query = m["q"].linear(x, hidden);
    Value key = m["k"].linear(x, hidden);
    Value value = m["v"].linear(x, hidden);
    return m["o"].linear(m.attention(query, key, value, attention, bias), hidden);
  }

  Value addAndNorm(const Module &m, Value x, Value residual) const {
    return m["LayerNorm"].layerNorm(m.add(m["dropout"].dropout(x, dropout), residual), epsilon);
  }

  Value layer(const Module &m, Value x, const RelativeTerms &bias) const {
    x = addAndNorm(m["attention"], attend(m["attention.attn"], x, bias), x);
    Value wide = m["intermediate.dense"].linear(x, intermediate);
    wide = m["intermediate.intermediate_act_fn"].activation(wide, activation);
    return addAndNorm(m["output"], m["output.dense"].linear(wide, hidden), x);
  }

  Value operator()(const Module &m) const {
    Value x = embed(m["embeddings"]);
    RelativeTerms bias{m["encoder"].distanceBuckets(attention.heads, limits.back(), getBucket),
                       m["encoder.relative_attention_bias"].learnedTerms(buckets, attention.heads)};
    for (int64_t i = 0; i < layers; ++i)
      x = layer(m["encoder.layer"].layer(i), x, bias);
    return x;
  }

  int64_t vocabulary, positions, layers, hidden, intermediate;
  double epsilon, dropout;
  graph::Activation activation;
  SelfAttention attention;
};

} // namespace

Encoder defineMpNet(Config &config) {
  MpNet mpNet(config);
  RateReader headDropout = [rate = mpNet.dropout](Config &) { return rate; };
  return {.encode = mpNet,
          .predictTokens = RobertaLmHead{"mpnet", mpNet.epsilon},
          .classify = RobertaClassifier(),
          .decoderPath = RobertaLmHead::decoderPath,
          .prefix = "mpnet",
          .vocabulary = mpNet.vocabulary,
          .positions = mpNet.positions,
          .uncountedId = MpNet::paddingId,
          .sequenceDropout = headDropout,
          .tokenDropout = headDropout};
}

} // namespace kiln
