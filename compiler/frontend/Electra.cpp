// ELECTRA, as `transformers` defines ElectraModel: BERT's layers on embeddings of their own width.
#include "compiler/frontend/Bert.h"
#include "compiler/frontend/RobertaHeads.h"

namespace kiln {
namespace {

struct Electra : BertLayers {
  explicit Electra(Config &config)
      : BertLayers(config, {.hidden = 256, .intermediate = 1024, .heads = 4}),
        embedding(config.getSize("embedding_size", 128, maxWidth)),
        paddingId(config.getPaddingId(vocabulary)) {}

  Value operator()(const Module &m) const {
    Value x = embed(m["embeddings"], {vocabulary, embedding, paddingId});
    if (embedding != hidden)
      x = m["embeddings_project"].linear(x, hidden);
    return transform(m["encoder"], x);
  }

  Value predictTokens(const Module &root, Value x) const {
    Module m = root["generator_predictions"];
    x = m["activation"].activation(m["dense"].linear(x, embedding), graph::Activation::Gelu);
    x = m["LayerNorm"].layerNorm(x, epsilon);
    Module decoder = root["generator_lm_head"];
    return decoder.tiedLinear(x, "electra.embeddings.word_embeddings.weight", decoder);
  }

  int64_t embedding, paddingId;
};

} // namespace

Encoder defineElectra(Config &config) {
  Electra electra(config);
  Encoder encoder = electra.describe();
  encoder.encode = electra;
  encoder.predictTokens = std::bind_front(&Electra::predictTokens, electra);
  encoder.classify = RobertaClassifier{graph::Activation::Gelu};
  encoder.decoderPath = "generator_lm_head";
  encoder.prefix = "electra";
  return encoder;
}

} // namespace kiln
