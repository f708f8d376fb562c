// Rewrites mix(softmax(scores(query, key)), value), with or without a bias on the scores and a
// dropout on the weights, as one op that never writes the scores.
#include "dialects/graph/Annotations.h"
#include "passes/DeadOps.h"
#include "passes/Passes.h"

using namespace mlir;

namespace kiln {

#define GEN_PASS_DEF_FUSEATTENTION
#include "passes/Passes.h.inc"

namespace {

/// The producer of a value that has no other use.
template <typename Op>
Op getSoleProducer(Value value) {
  return value.hasOneUse() ? value.getDefiningOp<Op>() : nullptr;
}

void fuseAttention(graph::PvOp mix) {
  graph::DecisionsAttr decisions = graph::getDecisions(mix);
  auto dropout = getSoleProducer<graph::DropoutOp>(mix.getWeights());
  auto softmax = getSoleProducer<graph::SoftmaxOp>(dropout ? dropout.getInput() : mix.getWeights());
  if (!softmax || !decisions.getFuseAttention() || mix.getTransposed() ||
      !mix.getScale().isExactlyValue(1))
    return;
  auto biased = getSoleProducer<graph::AddOp>(softmax.getInput());
  if (biased && mix->getParentOfType<graph::EntryOp>().getRole() == graph::EntryRole::Accumulate)
    return;
  auto scores = getSoleProducer<graph::ScoresOp>(biased ? biased.getLhs() : softmax.getInput());
  if (!scores || scores.getSpans() != mix.getSpans() || scores.getHeads() != mix.getHeads() ||
      graph::getDecisions(scores) != decisions)
    return;

  OpBuilder builder(mix);
  auto attention = graph::AttentionOp::create(
      builder, mix.getLoc(), mix.getType(),
      ValueRange{scores.getQuery(), scores.getKey(), mix.getValue()}, scores.getSpans(),
      scores.getMask(), /*rngKeys=*/nullptr, /*key=*/nullptr, scores.getHeads(),
      scores.getScaleAttr(), /*rate=*/nullptr, biased ? biased.getRhs() : Value());
  if (dropout) {
    attention.getRngKeysMutable().assign(dropout.getRngKeys());
    attention.getKeyMutable().assign(dropout.getKey());
    attention.setRateAttr(dropout.getRateAttr());
  }
  attention->setDiscardableAttrs(mix->getDiscardableAttrDictionary());
  mix.replaceAllUsesWith(attention.getResult());
}

struct FuseAttention : impl::FuseAttentionBase<FuseAttention> {
  void runOnOperation() override {
    getOperation().walk(fuseAttention);
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace kiln
