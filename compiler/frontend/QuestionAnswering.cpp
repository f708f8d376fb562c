// The question-answering head: for each token, its scores as the answer's start and as its end.
#include "compiler/frontend/Heads.h"

namespace kiln {

static Value scoreSpans(const Module &root, const Encoder &encoder) {
  Value hidden = encoder.encodeUnder(root);
  if (encoder.classifyTokens)
    return encoder.classifyTokens(root, hidden, {2, encoder.spanDropout.value_or(0)});
  if (encoder.spanDropout)
    hidden = root["dropout"].dropout(hidden, *encoder.spanDropout);
  return root["qa_outputs"].linear(hidden, 2);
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
  Module m = Module(b)[encoder.classifyTokens ? "classifier" : "qa_outputs"];
  return m.crossEntropy(scores, labels, weights).getLoss();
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
