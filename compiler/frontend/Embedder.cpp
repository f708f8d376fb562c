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

static void requireTrainable(const pef::EmbeddingT &embedding, const ModelDirectory &directory) {
  if (embedding.pooling == "none")
    throw badInput("the losses of an embedder need one vector for each text, which --pooling none "
                   "does not give. Choose another pooling, or add --inference");
  if (std::ranges::count(directory.modules, "Dropout", &ListedModule::type) > 0)
    throw badInput("'{}': modules.json lists a Dropout, which Kiln does not train. Remove it",
                   directory.name());
}

Head defineEmbedder(const Encoder &encoder, Config &config, const FrontendSettings &settings) {
  Head head;
  head.embedding = readEmbedding(config.getDirectory(), {settings.pooling, settings.normalize});
  if (settings.phase == Phase::Train)
    requireTrainable(*head.embedding, config.getDirectory());
  head.build = [encoder, embedding = *head.embedding](GraphBuilder &b) {
    // The bare model is the encoder itself, so its modules have no prefix.
    Module root = Module(b).base("");
    b.startEntry(graph::EntryRole::Forward);
    graph::OutputOp::create(b, "last_hidden_state", encoder.encode(root));

    auto embed = [&] {
      Value x = encoder.encode(root);
      if (embedding.pooling != "none")
        x = poolSequences(root["pooling"], x, embedding.pooling);
      for (const auto &step : embedding.steps) {
        if (embedding.normalizes && step == embedding.steps.back() && !b.isForTraining())
          graph::OutputOp::create(b, "unnormalized_embedding", x);
        x = applyStep(root, x, *step);
      }
      return x;
    };
    b.startEntry(graph::EntryRole::Predict);
    graph::OutputOp::create(b, "embedding", embed());
    if (!b.isForTraining())
      return;
    b.startEntry(graph::EntryRole::Accumulate);
    b.outputForBatchLoss("embedding", embed());
  };
  return head;
}

} // namespace kiln
