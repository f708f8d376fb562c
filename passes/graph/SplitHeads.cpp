// Computes an attention a few heads at a time, if its terms would otherwise be the largest tensors
// of the model. DeBERTa's are 16 times as wide as its hidden states.
#include "dialects/graph/Annotations.h"
#include "dialects/graph/Primitives.h"
#include "passes/DeadOps.h"
#include "passes/Expand.h"
#include "passes/Passes.h"

using namespace mlir;

namespace kiln {

#define GEN_PASS_DEF_SPLITHEADS
#include "passes/Passes.h.inc"

namespace {

/// The terms may be as wide as a usual feed-forward layer, whose memory is planned in any case.
/// They stay in fp32, so they get less room where that layer is stored in fewer bits.
int64_t getMaxWidening(graph::AttentionOp op) {
  return graph::getDecisions(op).getPrecision() ? 3 : 4;
}

/// The number of heads in each part, which is all of them if the op is not to be split.
int64_t chooseHeads(graph::AttentionOp op) {
  graph::HeadsAttr heads = op.getHeads();
  if (op.getProjections().size() != 3 || heads.getGroup() != 1 || op.getRngKeys())
    return heads.getCount();
  int64_t termsPerHead = 0;
  for (Value terms : {op.getQueryTerms(), op.getKeyTerms()}) {
    if (!terms)
      continue;
    if (!terms.hasOneUse() || !terms.getDefiningOp<graph::ScoresOp>())
      return heads.getCount();
    termsPerHead += graph::getColumns(terms);
  }
  int64_t count = heads.getCount(), room = getMaxWidening(op) * heads.getWidth();
  while (count > 1 && (heads.getCount() % count != 0 || count * termsPerHead > room))
    --count;
  return count;
}

/// Builds the attention of `count` heads, from the head `first` on.
Value attendWith(ImplicitLocOpBuilder &b, graph::AttentionOp op, int64_t first, int64_t count) {
  int64_t size = op.getHeads().getSize();
  DenseMap<Value, Value> slices;
  auto cloneOnHeads = [&]<typename Op>(Op whole, ArrayRef<int64_t> features) {
    auto part = cast<Op>(whole->clone());
    for (OpOperand &operand : part.getNarrowableOperands()) {
      Value &slice = slices[operand.get()];
      if (!slice)
        slice = graph::slice(b, operand.get(), first * size, count * size);
      operand.set(slice);
    }
    part.setHeadsAttr(whole.getHeads().withCount(count, /*group=*/1));
    part->getResult(0).setType(
        graph::getRowsType(graph::getRows(op.getResult().getType()), features, b.getF32Type()));
    graph::setLabel(part, nullptr);
    return cast<Op>(b.insert(part));
  };
  auto cloneTerms = [&](Value terms) -> Value {
    if (!terms)
      return nullptr;
    return cloneOnHeads(terms.getDefiningOp<graph::ScoresOp>(), {count, graph::getColumns(terms)});
  };
  Value queryTerms = cloneTerms(op.getQueryTerms()), keyTerms = cloneTerms(op.getKeyTerms());
  graph::AttentionOp part = cloneOnHeads(op, count * size);
  if (queryTerms)
    part.getQueryTermsMutable().assign(queryTerms);
  if (keyTerms)
    part.getKeyTermsMutable().assign(keyTerms);
  return part.getResult();
}

struct SplitHeads : impl::SplitHeadsBase<SplitHeads> {
  void runOnOperation() override {
    IRRewriter rewriter(getOperation());
    getOperation().walk([&](graph::AttentionOp op) {
      int64_t all = op.getHeads().getCount(), count = chooseHeads(op);
      // The activations that training keeps for all layers are larger than one layer's terms.
      if (count == all || op->getParentOp() == graph::EntryOp::findDifferentiated(getOperation()))
        return;
      expand(rewriter, op, [&](ImplicitLocOpBuilder &b) {
        SmallVector<Value> parts;
        for (int64_t first = 0; first < all; first += count)
          parts.push_back(attendWith(b, op, first, count));
        return SmallVector{graph::concat(b, parts)};
      });
    });
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace kiln
