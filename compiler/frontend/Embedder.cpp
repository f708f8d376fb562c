// The head that makes one vector of a text: pooling, then a sentence-transformers directory's own
// modules.
#include "compiler/frontend/Heads.h"

#include "runtime/base/Error.h"
#include "runtime/io/model/SentenceModules.h"

namespace kiln {

static Value poolSequences(const Module &m, Value hidden, const std::string &mode) {
  if (mode == "cls")
    return m.firstRows(hidden);
  if (mode == "lasttoken")
    return m.lastRows(hidden);
  if (mode == "mean")
    return m.pool(hidden, graph::Pooling::Mean);
  if (mode == "mean_sqrt_len_tokens")
    return m.pool(hidden, graph::Pooling::MeanSqrtLength);
  assert(mode == "max" && "readEmbedding gives no other mode");
  return m.pool(hidden, graph::Pooling::Max);
}

static Value applyStep(const Module &root, Value x, const pef::EmbeddingStepT &step) {
  if (step.kind == pef::StepKind::Normalize)
    return root[step.directory].normalize(x);
  if (step.inputs != getWidth(x))
    throw badInput("{}/config.json: in_features is {}, but the module before it gives {}",
                   step.directory, step.inputs, getWidth(x));
  Module m = root.storedApart(step.directory);
  x = m["linear"].linear(x, step.outputs, step.has_bias);
  using enum graph::Activation;
  constexpr std::pair<std::string_view, graph::Activation> activations[] = {
      {"Tanh", Tanh}, {"ReLU", Relu}, {"GELU", Gelu}, {"SiLU", Silu}};
  for (auto [name, function] : activations)
    if (name == step.activation)
      return m["activation_function"].activation(x, function);
  return x;
}

Head defineEmbedder(const Encoder &encoder, Config &config, const FrontendSettings &settings) {
  if (settings.phase == Phase::Train)
    throw badInput("feature-extraction has no loss to train with. Add --inference, or give the "
                   "--task_name of a head");
  Head head;
  head.embedding = readEmbedding(config.getDirectory(), {settings.pooling, settings.normalize});
  head.build = [encoder, embedding = *head.embedding](GraphBuilder &b) {
    // The bare model is the encoder itself, so its modules have no prefix.
    Module root = Module(b).base("");
    b.startEntry(graph::EntryRole::Forward);
    graph::OutputOp::create(b, "last_hidden_state", encoder.encode(root));

    b.startEntry(graph::EntryRole::Predict);
    Value x = encoder.encode(root);
    if (embedding.pooling != "none")
      x = poolSequences(root["pooling"], x, embedding.pooling);
    for (const auto &step : embedding.steps)
      x = applyStep(root, x, *step);
    graph::OutputOp::create(b, "embedding", x);
  };
  return head;
}

} // namespace kiln
