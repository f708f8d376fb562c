// The question-answering head: for each token, its scores as the answer's start and as its end.
#include "compiler/frontend/Heads.h"

namespace kiln {

static Value scoreSpans(const Module &root, const Encoder &encoder) {
  return encoder.scoreSpans(root, encoder.encodeUnder(root), {2, encoder.spanDropout});
}

/// Each of the two softmaxes ranges over the real tokens of one sequence.
static Value getSpanLoss(GraphBuilder &b, const Encoder &encoder) {
  Value logits = scoreSpans(Module(b), encoder);
  Value spans = b.getSpans();
  Value owners = b.getTokenInput("sequence_ids");
  Value mask = b.getTokenInput("attention_mask");
  Value labels = b.getSequenceInput("labels", {2});
  Value weights = b.getSequenceInput("label_weights", {2}, b.getF32Type());
  mlir::Type type =
      graph::getRowsType(graph::getRows(spans.getType()), {2, b.getMaxSeqLength()}, b.getF32Type());
  Value scores = graph::BySequenceOp::create(b, type, logits, spans, owners, mask);
  return Module(b)[encoder.spanPath].crossEntropy(scores, labels, weights).getLoss();
}

Head defineQuestionAnswering(const Encoder &encoder, Config & /*config*/,
                             const FrontendSettings & /*settings*/) {
  auto build = [encoder](GraphBuilder &b) {
    b.startEntry(graph::EntryRole::Forward);
    graph::OutputOp::create(b, "logits", scoreSpans(Module(b), encoder));
    if (!b.isForTraining())
      return;
    b.startEntry(graph::EntryRole::Accumulate);
    graph::OutputOp::create(b, "loss", getSpanLoss(b, encoder));
  };
  return {.build = build, .defaultLength = 384, .labelKind = pef::LabelKind::Span};
}

} // namespace kiln
