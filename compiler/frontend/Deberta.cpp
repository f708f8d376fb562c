// DeBERTa-v2 and v3, as `transformers` defines DebertaV2Model. Its disentangled attention adds the
// products of each query, and of each key, with an embedding of the distance between them.
#include "compiler/frontend/Encoder.h"

#include <cmath>

namespace kiln {
namespace {

/// Maps a distance to a row of the relative embeddings.
struct RelativePositions {
  static constexpr int64_t maxSpan = 1 << 13;

  RelativePositions(Config &config, int64_t positions)
      : farthest(config.getInteger("max_relative_positions", -1, -maxPositions, maxPositions)),
        logBuckets(config.getInteger("position_buckets", -1, -maxSpan, maxSpan)) {
    if (farthest < 1)
      farthest = positions;
    span = logBuckets > 0 ? logBuckets : farthest;
    if (span > maxSpan)
      config.refuse("max_relative_positions",
                    fmt::format("at most {} without position_buckets", maxSpan));
    if (logBuckets > 0 && (logBuckets < 4 || logBuckets / 2 >= farthest - 1))
      config.refuse("position_buckets", fmt::format("from 4 to {}", 2 * farthest - 3));
    while (reach < maxPositions && getRow(-reach) > 0)
      ++reach;
  }

  /// Half of the buckets have one distance each, and the others grow geometrically. The steps are
  /// rounded to fp32 as in `transformers`.
  int64_t getRow(int64_t distance) const {
    int64_t middle = logBuckets / 2, bucket = std::abs(distance);
    if (logBuckets > 0 && bucket > middle) {
      auto logRatio = [&](int64_t far) {
        return std::log(static_cast<float>(far) / static_cast<float>(middle));
      };
      float steps = logRatio(bucket) / logRatio(farthest - 1) * static_cast<float>(middle - 1);
      bucket = static_cast<int64_t>(std::ceil(steps)) + middle;
    }
    return std::clamp<int64_t>(span + (distance < 0 ? -bucket : bucket), 0, 2 * span - 1);
  }

  int64_t farthest, logBuckets;
  /// The number of rows for each direction, and the distance from which on the row stays the same.
  int64_t span, reach = 0;
};

/// What the relative attention of every layer reads.
struct RelativeEmbeddings {
  /// The embeddings of the buckets. It is null without relative attention.
  Value table;
  DistanceBuckets buckets;
  Value reachedByQueries, reachedByKeys;
};

struct Deberta {
  explicit Deberta(Config &config)
      : vocabulary(config.getSize("vocab_size", 128100, maxVocabulary)),
        positions(config.getSize("max_position_embeddings", 512, maxPositions)),
        tokenTypes(config.getInteger("type_vocab_size", 0, 0, maxVocabulary)),
        paddingId(config.getPaddingId(vocabulary)),
        layers(config.getSize("num_hidden_layers", 24, maxLayers)),
        hidden(config.getSize("hidden_size", 1536, maxWidth)),
        embedding(config.getSize("embedding_size", hidden, maxWidth)),
        intermediate(config.getSize("intermediate_size", 6144, maxWidth)),
        taps(config.getInteger("conv_kernel_size", 0, 0, 15)),
        epsilon(config.getNumber("layer_norm_eps", 1e-7)),
        dropout(config.getRate("hidden_dropout_prob", 0.1)),
        poolerDropout(config.getRate("pooler_dropout", 0)),
        addsPositions(config.getSwitch("position_biased_input", true)),
        sharesProjections(config.getSwitch("share_att_key", false)),
        normsRelative(config.lists("norm_rel_ebd", "layer_norm")),
        hasQueryTerms(config.lists("pos_att_type", "c2p")),
        hasKeyTerms(config.lists("pos_att_type", "p2c")),
        isLegacy(config.getSwitch("legacy", true)), activation(config.getActivation("hidden_act")),
        convActivation(config.getActivation("conv_act", "tanh")),
        poolerActivation(config.getActivation("pooler_hidden_act")),
        attention{.heads = config.getHeads("num_attention_heads", 24, hidden),
                  .dropout = config.getRate("attention_probs_dropout_prob", 0.1)} {
    int64_t headSize = hidden / attention.heads;
    config.require("attention_head_size", headSize);
    config.require("pooler_hidden_size", hidden);
    if (taps > 0 && taps % 2 == 0)
      config.refuse("conv_kernel_size", "an odd number, or 0 for no convolution");
    attention.scale = 1 / std::sqrt(headSize * (1 + hasQueryTerms + hasKeyTerms));
    if (!config.getSwitch("relative_attention", false))
      return;
    if (!hasQueryTerms && !hasKeyTerms)
      config.refuse("pos_att_type", "c2p, p2c or both, since relative_attention is true");
    relative.emplace(config, positions);
  }

  Value embed(const Module &m) const {
    Value x = m["word_embeddings"].embedding("input_ids", {vocabulary, embedding, paddingId});
    if (addsPositions)
      x = m.add(x, m["position_embeddings"].embedding("position_ids", {positions, embedding}));
    if (tokenTypes > 0)
      x = m.add(x, m["token_type_embeddings"].embedding("token_type_ids", {tokenTypes, embedding}));
    if (embedding != hidden)
      x = m["embed_proj"].linear(x, hidden, /*hasBias=*/false);
    return m["dropout"].dropout(m["LayerNorm"].layerNorm(x, epsilon), dropout);
  }

  Value attend(const Module &m, Value x, const RelativeEmbeddings &shared) const {
    Value query = m["query_proj"].linear(x, hidden);
    Value key = m["key_proj"].linear(x, hidden);
    Value value = m["value_proj"].linear(x, hidden);
    RelativeTerms terms{shared.buckets};
    Value table = shared.table;
    if (table)
      table = m["pos_dropout"].dropout(table, dropout);
    auto project = [&](const std::string &name) {
      return m[sharesProjections ? name : "pos_" + name].linear(table, hidden);
    };
    if (table && hasQueryTerms)
      terms.ofQuery = m.dotTerms(query, project("key_proj"), shared.reachedByQueries, attention);
    if (table && hasKeyTerms)
      terms.ofKey = m.dotTerms(key, project("query_proj"), shared.reachedByKeys, attention);
    return m.attention(query, key, value, attention, terms);
  }

  Value output(const Module &m, Value x, Value residual) const {
    x = m["dropout"].dropout(m["dense"].linear(x, hidden), dropout);
    return m["LayerNorm"].layerNorm(m.add(x, residual), epsilon);
  }

  Value layer(const Module &m, Value x, const RelativeEmbeddings &shared) const {
    x = output(m["attention.output"], attend(m["attention.self"], x, shared), x);
    Value wide = m["intermediate.dense"].linear(x, intermediate);
    wide = m["intermediate.intermediate_act_fn"].activation(wide, activation);
    return output(m["output"], wide, x);
  }

  Value convolve(const Module &m, Value embedded, Value residual) const {
    Value x = m["dropout"].dropout(m["conv"].convolution(embedded, taps), dropout);
    return m["LayerNorm"].layerNorm(m.add(residual, m.activation(x, convActivation)), epsilon);
  }

  RelativeEmbeddings embedDistances(const Module &m) const {
    if (!relative)
      return {};
    DistanceBuckets buckets = m.distanceBuckets(
        attention.heads, relative->reach, std::bind_front(&RelativePositions::getRow, *relative));
    Value table = m["rel_embeddings"].embeddingRows(2 * relative->span, hidden);
    return {normsRelative ? m["LayerNorm"].layerNorm(table, epsilon) : table, buckets,
            m.reachedBuckets(buckets, /*isOfKey=*/false),
            m.reachedBuckets(buckets, /*isOfKey=*/true)};
  }

  Value operator()(const Module &model) const {
    Module m = model["encoder"];
    Value embedded = embed(model["embeddings"]), x = embedded;
    RelativeEmbeddings shared = embedDistances(m);
    for (int64_t i = 0; i < layers; ++i) {
      x = layer(m["layer"].layer(i), x, shared);
      if (i == 0 && taps > 0)
        x = convolve(m["conv"], embedded, x);
    }
    return x;
  }

  Value predictTokens(const Module &root, Value x) const {
    constexpr const char *words = "deberta.embeddings.word_embeddings.weight";
    Module head = root[isLegacy ? "cls.predictions" : "lm_predictions.lm_head"];
    Module m = isLegacy ? head["transform"] : head;
    x = m["transform_act_fn"].activation(m["dense"].linear(x, embedding), activation);
    x = m["LayerNorm"].layerNorm(x, epsilon);
    if (isLegacy)
      return head["decoder"].tiedLinear(x, words, head);
    // This head always uses the word embeddings, whatever tie_word_embeddings says.
    GraphBuilder &b = head.builder();
    Value weight = b.read(b.getParameter(words));
    return head.linear(x, weight, head.parameter("bias", {vocabulary}, pef::Initializer::Zeros));
  }

  Value classify(const Module &root, Value x, ClassifierForm form) const {
    Module m = root["pooler"];
    x = m["dense"].linear(m["dropout"].dropout(x, poolerDropout), hidden);
    return LinearHead{"classifier", "dropout"}(root, m.activation(x, poolerActivation), form);
  }

  int64_t vocabulary, positions, tokenTypes, paddingId, layers, hidden, embedding, intermediate,
      taps;
  double epsilon, dropout, poolerDropout;
  bool addsPositions, sharesProjections, normsRelative, hasQueryTerms, hasKeyTerms, isLegacy;
  graph::Activation activation, convActivation, poolerActivation;
  SelfAttention attention;
  std::optional<RelativePositions> relative;
};

} // namespace

Encoder defineDeberta(Config &config) {
  Deberta deberta(config);
  Encoder encoder;
  encoder.encode = deberta;
  encoder.predictTokens = std::bind_front(&Deberta::predictTokens, deberta);
  encoder.classify = std::bind_front(&Deberta::classify, deberta);
  encoder.decoderPath = deberta.isLegacy ? "cls.predictions.decoder" : "lm_predictions.lm_head";
  encoder.prefix = "deberta";
  encoder.vocabulary = deberta.vocabulary;
  encoder.tokenTypes = deberta.tokenTypes;
  // Without absolute positions, nothing in the model limits the length.
  encoder.positions = deberta.addsPositions ? deberta.positions : maxPositions;
  encoder.usualLength = deberta.positions;
  encoder.sequenceDropout = [rate = deberta.dropout](Config &config) {
    return config.getOptionalRate("cls_dropout", rate);
  };
  encoder.tokenDropout = [rate = deberta.dropout](Config &) { return rate; };
  // The checkpoints of v3 keep tables from their pretraining, which `transformers` does not load.
  encoder.renamings = {{"_weight", {}}};
  if (!deberta.addsPositions)
    encoder.renamings.push_back({"position_embeddings", {}});
  return encoder;
}

} // namespace kiln
