// Wav2Vec2ForCTC: convolutions turn samples into frames, and a transformer scores each frame.
#include "compiler/frontend/Encoder.h"
#include "compiler/frontend/SignalLayers.h"

#include "runtime/base/Error.h"

namespace kiln {
namespace {

struct Wav2Vec2 {
  explicit Wav2Vec2(Config &config)
      : vocabulary(config.getSize("vocab_size", 32, maxVocabulary)),
        layers(config.getSize("num_hidden_layers", 12, maxLayers)),
        hidden(config.getSize("hidden_size", 768, maxWidth)),
        intermediate(config.getSize("intermediate_size", 3072, maxWidth)),
        heads(config.getHeads("num_attention_heads", 12, hidden)),
        epsilon(config.getNumber("layer_norm_eps", 1e-5)),
        activation(config.getActivation("hidden_act")),
        convActivation(config.getActivation("feat_extract_activation")),
        normsFirst(config.getSwitch("do_stable_layer_norm", false)),
        normsEachConv(config.getChoice("feat_extract_norm", {"group", "layer"}) == "layer") {
    auto channels = config.getSizes("conv_dim", std::vector(7, 512), /*count=*/0, maxWidth);
    auto taps = config.getSizes("conv_kernel", {10, 3, 3, 3, 3, 2, 2}, channels.size(), maxTaps);
    auto strides = config.getSizes("conv_stride", {5, 2, 2, 2, 2, 2, 2}, channels.size(), maxTaps);
    bool hasBias = config.getSwitch("conv_bias", false);
    for (auto [width, size, stride] : llvm::zip_equal(channels, taps, strides))
      convs.push_back({.channels = width, .taps = size, .stride = stride, .hasBias = hasBias});
    int64_t size = config.getSize("num_conv_pos_embeddings", 128, maxTaps);
    positional = {.channels = hidden,
                  .taps = size,
                  .padding = size / 2,
                  .groups = config.getHeads("num_conv_pos_embedding_groups", 16, hidden),
                  .hasWeightNorm = true};
  }

  /// The number of rows after the first `layers` convolutions.
  pef::RowCount countRowsAfter(size_t layers) const {
    pef::RowCount count(pef::InputSize::SignalFrames, 0, 1);
    for (const Convolution &conv : llvm::ArrayRef(convs).take_front(layers))
      count = pef::convolve(count, conv.taps, conv.stride);
    return count;
  }

  /// The rows before each convolution, and those after the last.
  std::vector<graph::RowsAttr> getRowSpaces(GraphBuilder &b) const {
    constexpr int64_t maxSamples = 1 << 26;
    std::vector spaces{graph::getRows(b.getTokenInput("attention_mask").getType())};
    int64_t bound = b.getMaxSeqLength();
    for (size_t index = convs.size(); index-- > 0;) {
      bound = bound * convs[index].stride + convs[index].taps - 1;
      if (bound > maxSamples)
        throw badInput("{} frames take more than the limit of {} samples. Lower --max_seq_length",
                       b.getMaxSeqLength(), maxSamples);
      spaces.insert(spaces.begin(),
                    b.defineRows("signal" + std::to_string(index), bound, countRowsAfter(index)));
    }
    return spaces;
  }

  Value extractFeatures(const Module &m) const {
    constexpr double defaultEpsilon = 1e-5;
    GraphBuilder &b = m.builder();
    std::vector<graph::RowsAttr> spaces = getRowSpaces(b);
    Value x = b.getInput("signal", graph::getRowsType(spaces.front(), 1, b.getF32Type()));
    for (auto [index, form] : llvm::enumerate(convs)) {
      Module layer = m["conv_layers"][std::to_string(index)];
      x = convolve(layer["conv"], x, form, spaces[index + 1]);
      if (normsEachConv)
        x = layer["layer_norm"].layerNorm(x, defaultEpsilon);
      else if (index == 0)
        x = normalizeChannels(layer["layer_norm"], x, defaultEpsilon);
      x = layer["activation"].activation(x, convActivation);
    }
    return x;
  }

  Value layer(const Module &m, Value x) const {
    auto step = [&](const Module &norm, auto transform) {
      x = normsFirst ? m.add(x, transform(norm.layerNorm(x, epsilon)))
                     : norm.layerNorm(m.add(x, transform(x)), epsilon);
    };
    step(m["layer_norm"], [&](Value y) { return attendWithProjections(m["attention"], y, heads); });
    step(m["final_layer_norm"], [&](Value y) {
      y = m["feed_forward.intermediate_dense"].linear(y, intermediate);
      y = m["feed_forward.intermediate_act_fn"].activation(y, activation);
      return m["feed_forward.output_dense"].linear(y, hidden);
    });
    return x;
  }

  Value transform(const Module &m, Value x) const {
    Value places = convolve(m["pos_conv_embed.conv"], x, positional, graph::getRows(x.getType()));
    x = m.add(x, m["pos_conv_embed.activation"].activation(places, convActivation));
    if (!normsFirst)
      x = m["layer_norm"].layerNorm(x, epsilon);
    for (int64_t index = 0; index < layers; ++index)
      x = layer(m["layers"].layer(index), x);
    return normsFirst ? m["layer_norm"].layerNorm(x, epsilon) : x;
  }

  void operator()(GraphBuilder &b, int64_t /*batchSize*/) const {
    b.startEntry(graph::EntryRole::Forward);
    Module root(b), m = root.base("wav2vec2");
    Value x = extractFeatures(m["feature_extractor"]);
    x = m["feature_projection.layer_norm"].layerNorm(x, epsilon);
    x = transform(m["encoder"], m["feature_projection.projection"].linear(x, hidden));
    graph::OutputOp::create(b, "logits", root["lm_head"].linear(x, vocabulary));
  }

  static constexpr int64_t maxTaps = 1024;
  int64_t vocabulary, layers, hidden, intermediate, heads;
  double epsilon;
  graph::Activation activation, convActivation;
  bool normsFirst, normsEachConv;
  std::vector<Convolution> convs;
  Convolution positional;
};

} // namespace

Encoder defineWav2Vec2(Config &config) {
  Wav2Vec2 model(config);
  Encoder encoder{.recognize = model, .prefix = "wav2vec2"};
  encoder.soleTask = "automatic-speech-recognition";
  encoder.soleSuffix = "ForCTC";
  encoder.vocabulary = model.vocabulary;
  encoder.positions = maxPositions;
  pef::RowCount tokens = model.countRowsAfter(model.convs.size());
  pef::SignalInputT &signal = encoder.signal.emplace();
  signal.kind = pef::SignalKind::Waveform;
  signal.channels = 1;
  signal.stride = tokens.divisor();
  signal.receptive_field = tokens.divisor() - tokens.offset();
  return encoder;
}

} // namespace kiln
