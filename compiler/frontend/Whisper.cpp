// WhisperForConditionalGeneration, as three entry points. "forward" encodes a window of audio,
// "fill_caches" puts the result's keys and values in the decoder's caches, and "decode_step" scores
// what follows a few new tokens. The caches have a slot for each audio clip of a batch.
#include "compiler/frontend/Encoder.h"
#include "compiler/frontend/SignalLayers.h"

#include "runtime/base/Error.h"

namespace kiln {
namespace {

struct Whisper {
  struct Stack {
    int64_t layers, heads, intermediate, positions;
  };

  explicit Whisper(Config &config)
      : vocabulary(config.getSize("vocab_size", 51865, maxVocabulary)),
        bands(config.getSize("num_mel_bins", 80, 1024)),
        hidden(config.getSize("d_model", 384, maxWidth)),
        encoder(
            readStack(config, "encoder", config.getSize("max_source_positions", 1500, maxKeys))),
        decoder(readStack(config, "decoder", config.getSize("max_target_positions", 448, maxKeys))),
        activation(config.getActivation("activation_function")) {}

  Stack readStack(Config &config, const std::string &name, int64_t positions) const {
    return {config.getSize(name + "_layers", 4, maxLayers),
            config.getHeads(name + "_attention_heads", 6, hidden),
            config.getSize(name + "_ffn_dim", 1536, maxWidth), positions};
  }

  Value feedForward(const Module &m, Value x, const Stack &stack) const {
    Value y = m["fc1"].linear(m["final_layer_norm"].layerNorm(x, epsilon), stack.intermediate);
    return m.add(x, m["fc2"].linear(m["activation_fn"].activation(y, activation), hidden));
  }

  Value encode(const Module &m) const {
    GraphBuilder &b = m.builder();
    graph::RowsAttr frames =
        b.defineRows("signal0", stride * encoder.positions, {pef::InputSize::SignalFrames, 0, 1});
    graph::RowsAttr rows = graph::getRows(b.getTokenInput("position_ids").getType());
    Value x = b.getInput("signal", graph::getRowsType(frames, bands, b.getF32Type()));
    x = convolve(m["conv1"], x, {.channels = hidden, .taps = 3, .padding = 1}, frames);
    x = m["conv1"].activation(x, graph::Activation::Gelu);
    x = convolve(m["conv2"], x, {.channels = hidden, .taps = 3, .stride = stride, .padding = 1},
                 rows);
    x = m["conv2"].activation(x, graph::Activation::Gelu);
    x = m.add(x, m["embed_positions"].embedding("position_ids", {encoder.positions, hidden}));
    for (int64_t index = 0; index < encoder.layers; ++index) {
      Module layer = m["layers"].layer(index);
      Value y = layer["self_attn_layer_norm"].layerNorm(x, epsilon);
      y = attendWithProjections(layer["self_attn"], y, encoder.heads, /*keysHaveBias=*/false);
      x = feedForward(layer, layer.add(x, y), encoder);
    }
    return m["layer_norm"].layerNorm(x, epsilon);
  }

  void store(const Module &m, KeyValueCache &cache, Value x, Value cacheRows) const {
    Value keys = m["k_proj"].linear(x, hidden, /*hasBias=*/false);
    cache.store(cacheRows, keys, m["v_proj"].linear(x, hidden));
  }

  void fillCaches(const Module &m, int64_t slots) const {
    GraphBuilder &b = m.builder();
    Value cacheRows = b.getTokenInput("cache_rows");
    Value states = b.getInput("encoder_states", withFeatures(cacheRows, hidden));
    for (int64_t index = 0; index < decoder.layers; ++index) {
      Module attention = m["layers"].layer(index)["encoder_attn"];
      KeyValueCache cache(attention,
                          {pef::CacheKind::CrossAttention, slots, encoder.positions, hidden});
      store(attention, cache, states, cacheRows);
    }
  }

  Value decodeStep(const Module &root, const Module &m, int64_t slots) const {
    GraphBuilder &b = m.builder();
    graph::RowsAttr steps =
        b.defineRows("steps", slots * tokensPerStep, {pef::InputSize::DecoderSteps, 0, 1});
    auto input = [&](llvm::StringRef port, llvm::ArrayRef<int64_t> features = {}) {
      return b.getInput(port, graph::getRowsType(steps, features, b.getI32Type()));
    };
    Value x = m["embed_tokens"].embedding(input("input_ids"), {vocabulary, hidden});
    x = m.add(x,
              m["embed_positions"].embedding(input("position_ids"), {decoder.positions, hidden}));
    for (int64_t index = 0; index < decoder.layers; ++index) {
      Module layer = m["layers"].layer(index);
      auto attend = [&](const std::string &name, const Stack &seen, llvm::StringRef spans) {
        Value y = layer[name + "_layer_norm"].layerNorm(x, epsilon);
        bool isSelf = &seen == &decoder;
        auto kind = isSelf ? pef::CacheKind::SelfAttention : pef::CacheKind::CrossAttention;
        KeyValueCache cache(layer[name], {kind, slots, seen.positions, hidden});
        if (isSelf)
          store(layer[name], cache, y, input("cache_rows"));
        y = layer[name]["q_proj"].linear(y, hidden);
        y = cache.attend(y, input(spans, 2), decoder.heads, seen.positions);
        x = layer.add(x, layer[name]["out_proj"].linear(y, hidden));
      };
      attend("self_attn", decoder, "token_spans");
      attend("encoder_attn", encoder, "frame_spans");
      x = feedForward(layer, x, decoder);
    }
    x = m["layer_norm"].layerNorm(x, epsilon);

    Module head = root["proj_out"];
    return head.linear(x, head.tiedWeight(m["embed_tokens.weight"].getPath()), /*bias=*/nullptr);
  }

  void operator()(GraphBuilder &b, int64_t batchSize) const {
    int64_t slots = std::min(batchSize, maxSlots);
    Module root(b), m = root.base("model");
    b.startEntry(graph::EntryRole::Forward);
    graph::OutputOp::create(b, "encoder_last_hidden_state", encode(m["encoder"]));
    b.startEntry(graph::EntryRole::FillCaches);
    fillCaches(m["decoder"], slots);
    b.startEntry(graph::EntryRole::DecodeStep);
    graph::OutputOp::create(b, "logits", decodeStep(root, m["decoder"], slots));
  }

  static constexpr double epsilon = 1e-5;
  /// The spectrogram's frames for each of the encoder's positions.
  static constexpr int64_t stride = 2;
  /// A step takes a whole prompt: the start, the language, the task and "no timestamps".
  static constexpr int64_t tokensPerStep = 4;
  /// With more clips, reading their caches takes longer than reading the weights, so batching gains
  /// little.
  static constexpr int64_t maxSlots = 32;
  static constexpr int64_t maxKeys = 1 << 13;
  int64_t vocabulary, bands, hidden;
  Stack encoder, decoder;
  graph::Activation activation;
};

} // namespace

Encoder defineWhisper(Config &config) {
  Whisper model(config);
  Encoder encoder{.recognize = model, .prefix = "model"};
  encoder.soleTask = "automatic-speech-recognition";
  encoder.soleSuffix = "ForConditionalGeneration";
  encoder.vocabulary = model.vocabulary;
  encoder.positions = model.encoder.positions;
  encoder.isLengthFixed = true;
  pef::SignalInputT &signal = encoder.signal.emplace();
  signal.kind = pef::SignalKind::Spectrogram;
  signal.channels = model.bands;
  signal.stride = signal.receptive_field = Whisper::stride;
  return encoder;
}

} // namespace kiln
