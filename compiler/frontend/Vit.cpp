// ViT, and DeiT, which adds a second learnt token. The runtime gives each patch of the image a row,
// after a row for each learnt token.
#include "compiler/frontend/Encoder.h"

#include "runtime/base/Error.h"

namespace kiln {
namespace {

struct Vit {
  Vit(Config &config, std::vector<llvm::StringRef> learntTokens)
      : learntTokens(std::move(learntTokens)), image(getSides(config, "image_size", 224)),
        patch(getSides(config, "patch_size", 16)),
        layers(config.getSize("num_hidden_layers", 12, maxLayers)),
        hidden(config.getSize("hidden_size", 768, maxWidth)),
        intermediate(config.getSize("intermediate_size", 3072, maxWidth)),
        attention{config.getHeads("num_attention_heads", 12, hidden), /*isCausal=*/false,
                  config.getRate("attention_probs_dropout_prob", 0)},
        epsilon(config.getNumber("layer_norm_eps", 1e-12)),
        dropout(config.getRate("hidden_dropout_prob", 0)),
        activation(config.getActivation("hidden_act")),
        hasQkvBias(config.getSwitch("qkv_bias", true)) {
    config.require("head_dim", hidden / attention.heads);
    if (patch[0] > image[0] || patch[1] > image[1] || getPositions() > maxPositions ||
        getPatchValues() > maxWidth)
      throw badInput("an image_size of {} x {} with a patch_size of {} x {} must give 1 to {} "
                     "patches of at most {} values",
                     image[0], image[1], patch[0], patch[1], maxPositions, maxWidth);
  }

  /// Height and width.
  static std::array<int64_t, 2> getSides(Config &config, const std::string &key, int64_t fallback) {
    std::vector<int64_t> sides = config.getSizes(key, fallback, /*count=*/2, /*limit=*/1 << 13);
    return {sides[0], sides[1]};
  }

  int64_t getPositions() const {
    return std::ssize(learntTokens) + (image[0] / patch[0]) * (image[1] / patch[1]);
  }
  int64_t getPatchValues() const { return channels * patch[0] * patch[1]; }

  /// A convolution whose stride is its size is a linear layer on the patches.
  Value project(const Module &m) const {
    GraphBuilder &b = m.builder();
    Value patches =
        b.getInput("patches", withFeatures(b.getTokenInput("position_ids"), getPatchValues()));
    Value weight = m.parameter("weight", {hidden, channels, patch[0], patch[1]},
                               pef::Initializer::Normal, {hidden, getPatchValues()});
    Value bias = m.parameter("bias", {hidden}, pef::Initializer::Zeros);
    auto op = graph::LinearOp::create(b, withFeatures(patches, hidden), patches, weight, bias);
    return b.placeOutput(op, {m.getPath(), OpKind::Linear});
  }

  Value lookUp(const Module &m, llvm::StringRef name, int64_t rows, llvm::StringRef port) const {
    Value table = m.parameter(name, {1, rows, hidden}, pef::Initializer::Normal, {rows, hidden});
    GraphBuilder &b = m.builder();
    Value indices = b.getTokenInput(port);
    auto op = graph::GatherOp::create(b, withFeatures(indices, hidden), table, indices,
                                      /*padding_row=*/nullptr);
    b.place(op, {m.getPath(), OpKind::Embedding});
    return op;
  }

  Value embed(const Module &m) const {
    Value x = project(m["patch_embeddings.projection"]);
    for (auto [position, name] : llvm::enumerate(learntTokens)) {
      // An image's `input_ids` are all zero, so this broadcasts the token to every row.
      Value token = lookUp(m, name, 1, "input_ids");
      GraphBuilder &b = m.builder();
      x = graph::WhereOp::create(b, b.getTokenInput("position_ids"), position, token, x);
    }
    x = m.add(x, lookUp(m, "position_embeddings", getPositions(), "position_ids"));
    return m["dropout"].dropout(x, dropout);
  }

  /// `old` is the layer as checkpoints name it.
  Value layer(const Module &m, const Module &old, Value x) const {
    auto named = [&](llvm::StringRef name, llvm::StringRef oldName) {
      return m[name].storedAs(old[oldName]);
    };
    Value y = named("layernorm_before", "layernorm_before").layerNorm(x, epsilon);
    Value query =
        named("attention.q_proj", "attention.attention.query").linear(y, hidden, hasQkvBias);
    Value key = named("attention.k_proj", "attention.attention.key").linear(y, hidden, hasQkvBias);
    Value value =
        named("attention.v_proj", "attention.attention.value").linear(y, hidden, hasQkvBias);
    y = m["attention"].attention(query, key, value, attention);
    y = named("attention.o_proj", "attention.output.dense").linear(y, hidden);
    x = m.add(m["dropout"].dropout(y, dropout), x);

    y = named("layernorm_after", "layernorm_after").layerNorm(x, epsilon);
    y = named("mlp.fc1", "intermediate.dense").linear(y, intermediate);
    y = m["mlp.activation_fn"].activation(y, activation);
    y = named("mlp.fc2", "output.dense").linear(y, hidden);
    return m.add(m["dropout"].dropout(y, dropout), x);
  }

  Value operator()(const Module &m) const {
    Value x = embed(m["embeddings"]);
    for (int64_t index = 0; index < layers; ++index)
      x = layer(m["layers"].layer(index), m["encoder.layer"][std::to_string(index)], x);
    return m["layernorm"].layerNorm(x, epsilon);
  }

  static constexpr int64_t channels = 3;
  std::vector<llvm::StringRef> learntTokens;
  std::array<int64_t, 2> image, patch;
  int64_t layers, hidden, intermediate;
  SelfAttention attention;
  double epsilon, dropout;
  graph::Activation activation;
  bool hasQkvBias;
};

Encoder describeVit(const Vit &vit, std::string prefix) {
  Encoder encoder{.encode = vit, .prefix = std::move(prefix)};
  encoder.soleTask = "image-classification";
  encoder.soleSuffix = "ForImageClassification";
  encoder.vocabulary = 1;
  encoder.positions = vit.getPositions();
  encoder.isLengthFixed = true;
  pef::SignalInputT &signal = encoder.signal.emplace();
  signal.kind = pef::SignalKind::Image;
  signal.channels = Vit::channels;
  signal.image_size.assign(vit.image.begin(), vit.image.end());
  signal.patch_size.assign(vit.patch.begin(), vit.patch.end());
  return encoder;
}

} // namespace

Encoder defineVit(Config &config) { return describeVit({config, {"cls_token"}}, "vit"); }

Encoder defineDeit(Config &config) {
  return describeVit({config, {"cls_token", "distillation_token"}}, "deit");
}

} // namespace kiln
