// The heads that make one vector of a text or of each token: pooling, then a sentence-transformers
// directory's own modules.
#include "compiler/frontend/Heads.h"

#include "dialects/graph/Primitives.h"
#include "runtime/base/Error.h"
#include "runtime/io/model/SentenceModules.h"

namespace kiln {

static graph::Pooling findPooling(const std::string &mode) {
  if (mode == "max")
    return graph::Pooling::Max;
  assert((mode == "mean" || mode == "mean_sqrt_len_tokens") && "readEmbedding gives no other mode");
  return mode == "mean" ? graph::Pooling::Mean : graph::Pooling::MeanSqrtLength;
}

static Value poolSequences(const Module &m, Value hidden, const std::string &mode) {
  if (mode == "cls")
    return m.firstRows(hidden);
  if (mode == "lasttoken")
    return m.lastRows(hidden);
  return m.pool(hidden, findPooling(mode));
}

/// Pools the rows within the input `pooled_spans`, which start after the prompt.
static Value poolAfterPrompt(const Module &m, Value hidden, const std::string &mode) {
  using graph::Expr;
  GraphBuilder &b = m.builder();
  Value spans = b.getSequenceInput("pooled_spans", {2}), owners = b.getTokenInput("sequence_ids");
  Value firsts = graph::FirstRowsOp::create(
      b, graph::getRowsType(b.getSequenceRows(), {}, b.getI32Type()), spans);
  if (mode == "cls")
    return m.select(hidden, firsts);
  if (mode == "lasttoken")
    return m.lastRows(hidden);
  // A sum adds up all the rows of a sequence, and takes only their number from the spans.
  Value kept = graph::map(b, {hidden, m.select(firsts, owners)}, [](llvm::ArrayRef<Expr> x) {
    return select(graph::getIndex(x[0], 0).convert(x[1].value().getType()) < x[1], 0.0, x[0]);
  });
  return graph::PoolOp::create(b, withFeatures(spans, getWidth(hidden)), findPooling(mode), kept,
                               spans, owners, b.getTokenInput("attention_mask"),
                               b.getMaxSeqLength());
}

static Value applyStep(const Module &root, Value x, const pef::EmbeddingStepT &step) {
  if (step.kind == pef::StepKind::Normalize)
    return root[step.directory].normalize(x);
  if (step.inputs != getWidth(x))
    throw badInput("{} is {}, but the module before it gives {}",
                   step.directory.empty() ? "the width of linear.weight"
                                          : step.directory + "/config.json: in_features",
                   step.inputs, getWidth(x));
  Module m = step.directory.empty() ? root : root.storedApart(step.directory);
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
  if (embedding.excludes_prompt)
    throw badInput("'{}': the Pooling has include_prompt false, which Kiln does not train. Set it "
                   "to true, or add --inference",
                   directory.name());
  if (std::ranges::count(directory.modules, "Dropout", &ListedModule::type) > 0)
    throw badInput("'{}': modules.json lists a Dropout, which Kiln does not train. Remove it",
                   directory.name());
}

static Head buildEmbedder(const Encoder &encoder, pef::EmbeddingT described) {
  Head head{.embedding = std::move(described)};
  head.build = [encoder, embedding = *head.embedding](GraphBuilder &b) {
    // The bare model is the encoder itself, so its modules have no prefix.
    Module root = Module(b).base("");
    b.startEntry(graph::EntryRole::Forward);
    graph::OutputOp::create(b, "last_hidden_state", encoder.encode(root));

    auto embed = [&] {
      Value x = encoder.encode(root);
      if (embedding.pooling != "none")
        x = (embedding.excludes_prompt ? poolAfterPrompt : poolSequences)(root["pooling"], x,
                                                                          embedding.pooling);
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

Head defineEmbedder(const Encoder &encoder, Config &config, const FrontendSettings &settings) {
  pef::EmbeddingT embedding = readEmbedding(config.getDirectory(), "feature-extraction",
                                            {settings.pooling, settings.normalize});
  if (settings.phase == Phase::Train)
    requireTrainable(embedding, config.getDirectory());
  return buildEmbedder(encoder, std::move(embedding));
}

Head defineMultiVectorEmbedder(const Encoder &encoder, Config &config,
                               const FrontendSettings & /*settings*/) {
  return buildEmbedder(encoder, readEmbedding(config.getDirectory(), multiVectorTask, {}));
}

} // namespace kiln
