// Rewrites mix(softmax(scores(query, key)), value) as one op that never writes the scores.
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

void fuseAttention(graph::MixOp mix) {
  graph::DecisionsAttr decisions = graph::getDecisions(mix);
  auto softmax = getSoleProducer<graph::SoftmaxOp>(mix.getWeights());
  if (!softmax || !decisions.getFuseAttention())
    return;
  auto scores = getSoleProducer<graph::ScoresOp>(softmax.getInput());
  if (!scores || scores.getSpans() != mix.getSpans() || scores.getHeads() != mix.getHeads() ||
      graph::getDecisions(scores) != decisions)
    return;

  OpBuilder builder(mix);
  auto attention = graph::AttentionOp::create(
      builder, mix.getLoc(), mix.getType(),
      ValueRange{scores.getQuery(), scores.getKey(), mix.getValue()}, scores.getSpans(),
      scores.getMask(), scores.getHeads(), scores.getScaleAttr());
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
