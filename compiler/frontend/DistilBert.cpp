// DistilBERT, as `transformers` defines DistilBertModel.
#include "compiler/frontend/Encoder.h"

namespace kiln {
namespace {

struct DistilBert {
  static constexpr double epsilon = 1e-12;

  explicit DistilBert(Config &config)
      : vocabulary(config.getSize("vocab_size", 30522, maxVocabulary)),
        positions(config.getSize("max_position_embeddings", 512, maxPositions)),
        layers(config.getSize("n_layers", 6, maxLayers)),
        hidden(config.getSize("dim", 768, maxWidth)),
        intermediate(config.getSize("hidden_dim", 3072, maxWidth)),
        paddingId(config.getPaddingId(vocabulary)), dropout(config.getRate("dropout", 0.1)),
        isSinusoidal(config.getInitializerSwitch("sinusoidal_pos_embds")),
        activation(config.getActivation("activation")),
        attention{config.getHeads("n_heads", 12, hidden), /*isCausal=*/false,
                  config.getRate("attention_dropout", 0.1)} {}

  Value embed(const Module &m) const {
    EmbeddingTable placeTable{positions, hidden};
    if (isSinusoidal)
      placeTable.initializer = pef::Initializer::Sinusoids;
    Value words = m["word_embeddings"].embedding("input_ids", {vocabulary, hidden, paddingId});
    Value places = m["position_embeddings"].embedding("position_ids", placeTable);
    return m["dropout"].dropout(m["LayerNorm"].layerNorm(m.add(words, places), epsilon), dropout);
  }

  Value attend(const Module &m, Value x) const {
    Value query = m["q_lin"].linear(x, hidden);
    Value key = m["k_lin"].linear(x, hidden);
    Value value = m["v_lin"].linear(x, hidden);
    return m["out_lin"].linear(m.attention(query, key, value, attention), hidden);
  }

  Value feedForward(const Module &m, Value x) const {
    x = m["activation"].activation(m["lin1"].linear(x, intermediate), activation);
    return m["dropout"].dropout(m["lin2"].linear(x, hidden), dropout);
  }

  Value layer(const Module &m, Value x) const {
    x = m["sa_layer_norm"].layerNorm(m.add(attend(m["attention"], x), x), epsilon);
    return m["output_layer_norm"].layerNorm(m.add(feedForward(m["ffn"], x), x), epsilon);
  }

  Value operator()(const Module &m) const {
    Value x = embed(m["embeddings"]);
    for (int64_t i = 0; i < layers; ++i)
      x = layer(m["transformer.layer"].layer(i), x);
    return x;
  }

  Value predictTokens(const Module &root, Value x) const {
    x = root["activation"].activation(root["vocab_transform"].linear(x, hidden), activation);
    x = root["vocab_layer_norm"].layerNorm(x, epsilon);
    Module projector = root["vocab_projector"];
    return projector.tiedLinear(x, "distilbert.embeddings.word_embeddings.weight", projector);
  }

  Value classify(const Module &root, Value x, ClassifierForm form) const {
    Module dense = root["pre_classifier"];
    x = dense.activation(dense.linear(x, hidden), graph::Activation::Relu);
    return root["classifier"].linear(root["dropout"].dropout(x, form.dropout), form.labels);
  }

  int64_t vocabulary, positions, layers, hidden, intermediate, paddingId;
  double dropout;
  bool isSinusoidal;
  graph::Activation activation;
  SelfAttention attention;
};

} // namespace

Encoder defineDistilBert(Config &config) {
  DistilBert distilBert(config);
  return {.encode = distilBert,
          .predictTokens = std::bind_front(&DistilBert::predictTokens, distilBert),
          .classify = std::bind_front(&DistilBert::classify, distilBert),
          .scoreSpans = LinearHead{"qa_outputs", "dropout"},
          .decoderPath = "vocab_projector",
          .prefix = "distilbert",
          .vocabulary = distilBert.vocabulary,
          .positions = distilBert.positions,
          .spanDropout = config.getRate("qa_dropout", 0.1),
          .sequenceDropout = [](Config &own) { return own.getRate("seq_classif_dropout", 0.2); },
          .tokenDropout = [rate = distilBert.dropout](Config &) { return rate; }};
}

} // namespace kiln
