// The head of SPLADE, which pools a masked language model's logits over each sequence. It computes
// them for one window of rows at a time, so that those of a whole micro-batch never exist.
#include "compiler/frontend/Heads.h"

#include "dialects/graph/Primitives.h"
#include "runtime/io/model/SentenceModules.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace kiln {

using graph::Expr;
using llvm::ArrayRef;

/// Each window reads all of the vocabulary's weights. With fewer rows, that would take longer than
/// the arithmetic.
static constexpr int64_t minPooledRows = 128;
/// Each window has launches of its own.
static constexpr int64_t maxPooledWindows = 16;

static Expr saturate(Expr logit, bool twice) {
  Expr weight = graph::log(1.0 + max(logit, 0.0));
  return twice ? graph::log(1.0 + weight) : weight;
}

static Value poolLogits(const Module &root, const Encoder &encoder,
                        const pef::EmbeddingT &embedding) {
  Value hidden = encoder.encodeUnder(root);
  Module m = root["pooling"];
  GraphBuilder &b = m.builder();
  bool isMaximum = embedding.pooling == "max", twice = embedding.splade_activation == "log1p_relu";
  Value owners = b.getTokenInput("sequence_ids"), mask = b.getTokenInput("attention_mask");
  Value pooled = graph::map(b, withFeatures(b.getSpans(), encoder.vocabulary), {},
                            [&](ArrayRef<Expr>) { return Expr(0.0); });

  graph::RowsAttr all = b.getTokenRows();
  int64_t rows = std::max(minPooledRows, llvm::divideCeilSigned(all.getBound(), maxPooledWindows));
  for (int64_t first = 0; first < all.getBound(); first += rows) {
    auto window = graph::RowsAttr::get(b.getContext(), all.getName(), rows, first, /*fixed=*/false);
    Value indices =
        graph::RowNumbersOp::create(m.builder(), graph::getRowsType(window, {}, b.getI32Type()),
                                    mlir::arith::ConstantIntOp::create(b, first, 32));
    Value ownersHere = m.select(owners, indices), maskHere = m.select(mask, indices);
    Value logits = encoder.predictTokens(root, m.select(hidden, indices));
    // The saturation never decreases, so it can follow the maximum and run once for each sequence.
    Value terms = graph::map(m.builder(), {logits, maskHere}, [&](ArrayRef<Expr> x) {
      return select(0 < x[1], isMaximum ? x[0] : saturate(x[0], twice), 0.0);
    });
    pooled = graph::ScatterAddOp::create(b, pooled, ownersHere, terms, /*skipped_row=*/nullptr,
                                         isMaximum);
  }
  return graph::map(b, pooled,
                    [&](ArrayRef<Expr> x) { return isMaximum ? saturate(x[0], twice) : x[0]; });
}

Head defineSparseEmbedder(const Encoder &encoder, Config &config,
                          const FrontendSettings & /*settings*/) {
  pef::EmbeddingT embedding = readEmbedding(config.getDirectory(), sparseTask, {});
  auto build = [encoder, embedding](GraphBuilder &b) {
    Module root(b);
    b.startEntry(graph::EntryRole::Forward);
    graph::OutputOp::create(b, "last_hidden_state", encoder.encodeUnder(root));
    b.startEntry(graph::EntryRole::Predict);
    graph::OutputOp::create(b, "embedding", poolLogits(root, encoder, embedding));
  };
  return {.build = build, .embedding = embedding, .valuesPerSequence = encoder.vocabulary};
}

} // namespace kiln
