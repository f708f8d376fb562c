// The question-answering head: for each token, its scores as the answer's start and as its end.
#include "compiler/frontend/Heads.h"

namespace kiln {

static Value scoreSpans(const Module &root, const Encoder &encoder) {
  Value hidden = encoder.encode(root);
  if (encoder.spanDropout)
    hidden = root["dropout"].dropout(hidden, *encoder.spanDropout);
  return root["qa_outputs"].linear(hidden, 2);
}

void buildQuestionAnswering(GraphBuilder &b, const Encoder &encoder) {
  b.startEntry("forward");
  graph::OutputOp::create(b, "logits", scoreSpans(Module(b), encoder));
}

} // namespace kiln
