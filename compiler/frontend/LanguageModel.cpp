// The heads of masked and causal language models, which are the same graph: the runtime gives each
// row the token that it must predict, shifted or not.
#include "compiler/frontend/Heads.h"

#include "runtime/base/Error.h"

namespace kiln {

static Value scoreTokens(GraphBuilder &b, const Encoder &encoder) {
  Module root(b);
  return encoder.predictTokens(root, encoder.encodeUnder(root));
}

static graph::CrossEntropyOp getTokenLoss(GraphBuilder &b, const Encoder &encoder) {
  Value logits = scoreTokens(b, encoder);
  Value labels = b.getTokenInput("labels");
  Value weights = b.getTokenInput("label_weights", b.getF32Type());
  return Module(b)[encoder.decoderPath].crossEntropy(logits, labels, weights);
}

static void buildLanguageModel(GraphBuilder &b, const Encoder &encoder) {
  b.startEntry(graph::EntryRole::Forward);
  graph::OutputOp::create(b, "logits", scoreTokens(b, encoder));

  b.startEntry(graph::EntryRole::Evaluate);
  graph::CrossEntropyOp evaluation = getTokenLoss(b, encoder);
  graph::OutputOp::create(b, "loss", evaluation.getLoss());
  graph::OutputOp::create(b, "correct", evaluation.getCorrect());
  if (!b.isForTraining())
    return;
  b.startEntry(graph::EntryRole::Accumulate);
  graph::OutputOp::create(b, "loss", getTokenLoss(b, encoder).getLoss());
}

Head defineMaskedLm(const Encoder &encoder, Config & /*config*/,
                    const FrontendSettings & /*settings*/) {
  auto build = [encoder](GraphBuilder &b) {
    buildLanguageModel(b, encoder);
    // A request needs the vocabulary's logits only at its mask tokens.
    b.startEntry(graph::EntryRole::Predict);
    Module root(b);
    Value hidden = encoder.encodeUnder(root);
    hidden = root[encoder.prefix].select(hidden, b.getLabelledRows());
    graph::OutputOp::create(b, "logits", encoder.predictTokens(root, hidden));
  };
  return {.build = build, .labelKind = pef::LabelKind::Token};
}

Head defineCausalLm(const Encoder &encoder, Config & /*config*/,
                    const FrontendSettings & /*settings*/) {
  if (!encoder.isCausal)
    throw badInput("{} has no causal form. Use --task_name fill-mask", encoder.className);
  if (!*encoder.isCausal)
    warn("this model's attention is not causal, so each token sees the one that it must predict. "
         "For a causal model add --config_overrides " +
         encoder.causalSetting);
  // Every block of text has the full length. This is the default of run_clm.py.
  constexpr int64_t decoderBlock = 1024;
  return {.build = [encoder](GraphBuilder &b) { buildLanguageModel(b, encoder); },
          .defaultLength = encoder.isDecoder ? decoderBlock : maxPositions,
          .labelKind = pef::LabelKind::Token,
          .shiftsLabels = true};
}

} // namespace kiln
