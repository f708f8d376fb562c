// The head that makes one vector of a text: pooling, then a sentence-transformers folder's own
// modules.
#include "compiler/frontend/Heads.h"
#include "compiler/frontend/SentenceModules.h"

#include "runtime/base/Error.h"

namespace kiln {

static Value poolSequences(const Module &m, Value hidden, const std::string &mode) {
  if (mode == "cls")
    return m.firstRows(hidden);
  if (mode == "mean")
    return m.pool(hidden, graph::Pooling::Mean);
  if (mode == "mean_sqrt_len_tokens")
    return m.pool(hidden, graph::Pooling::MeanSqrtLength);
  if (mode == "max")
    return m.pool(hidden, graph::Pooling::Max);
  throw badInput("the checkpoint's pooling_mode is {:.80}, and Kiln has cls, mean, max and "
                 "mean_sqrt_len_tokens. Choose one with --pooling",
                 mode);
}

static Value applyStep(const Module &root, Value x, const SentenceStep &step) {
  if (!step.dense)
    return root[step.folder].normalize(x);
  const SentenceStep::Dense &dense = *step.dense;
  if (dense.inputs != getWidth(x))
    throw badInput("{}/config.json: in_features is {}, but the module before it gives {}",
                   step.folder, dense.inputs, getWidth(x));
  Module m = root.storedApart(step.folder);
  x = m["linear"].linear(x, dense.outputs, dense.hasBias);
  return dense.activation ? m["activation_function"].activation(x, *dense.activation) : x;
}

/// --pooling replaces the folder's, and `none` leaves the hidden states as they are. --normalize
/// adds or removes the last Normalize.
static void applyFlags(SentenceModules &modules, const CompileOptions &options) {
  if (options.pooling)
    modules.pooling = *options.pooling;
  if (options.pooling == "none")
    modules.steps.clear();
  bool normalizes = !modules.steps.empty() && !modules.steps.back().dense;
  if (normalizes && options.normalize == false)
    modules.steps.pop_back();
  if (!normalizes && options.normalize == true)
    modules.steps.push_back({"normalize"});
}

Head defineEmbedder(const Encoder &encoder, Config &config, const CompileOptions &options) {
  if (options.phase == Phase::Train)
    throw badInput("feature-extraction has no loss to train with. Add --inference, or give the "
                   "--task_name of a head");
  SentenceModules modules = readSentenceModules(config);
  applyFlags(modules, options);

  Head head{.defaultLength = modules.maxLength.value_or(maxPositions)};
  pef::EmbeddingT &embedding = head.embedding.emplace();
  embedding.pooling = modules.pooling;
  embedding.normalizes = !modules.steps.empty() && !modules.steps.back().dense;
  embedding.prompt = modules.prompt;
  embedding.lower_cases = modules.lowerCases;
  head.build = [encoder, modules](GraphBuilder &b) {
    // The bare model is the encoder itself, so its modules have no prefix.
    Module root = Module(b).base("");
    b.startEntry("forward");
    graph::OutputOp::create(b, "last_hidden_state", encoder.encode(root));

    b.startEntry("predict");
    Value x = encoder.encode(root);
    if (modules.pooling != "none")
      x = poolSequences(root["pooling"], x, modules.pooling);
    for (const SentenceStep &step : modules.steps)
      x = applyStep(root, x, step);
    graph::OutputOp::create(b, "embedding", x);
  };
  return head;
}

} // namespace kiln
