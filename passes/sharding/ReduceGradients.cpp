// All-reduces the gradients over the data-parallel ranks, in the last micro-batch of a step. A
// bucket starts as soon as its gradients are complete, and overlaps with the backward of the
// earlier layers.
#include "dialects/graph/Annotations.h"
#include "passes/Passes.h"

using namespace mlir;

namespace kiln {

#define GEN_PASS_DEF_REDUCEGRADIENTS
#include "passes/Passes.h.inc"

namespace {

void reduceBucket(ArrayRef<graph::WriteOp> writes) {
  auto gradients =
      llvm::map_to_vector(writes, [](graph::WriteOp op) -> Value { return op.getValue(); });
  auto locations = llvm::map_to_vector(gradients, [](Value value) { return value.getLoc(); });
  OpBuilder builder(writes[0]);
  builder.setInsertionPointAfterValue(gradients.back());
  auto sums = graph::AllReduceOp::create(
      builder, builder.getFusedLoc(locations), ValueRange(gradients).getTypes(), gradients,
      graph::Axis::Data, graph::RowsAttr::get(builder.getContext(), "last_call", 1));
  for (auto [write, sum] : llvm::zip_equal(writes, sums.getSums()))
    graph::WriteOp(write).getValueMutable().set(sum);
}

struct ReduceGradients : impl::ReduceGradientsBase<ReduceGradients> {
  using Base::Base;

  void runOnOperation() override {
    auto entry = graph::EntryOp::find(getOperation(), graph::EntryRole::Accumulate);
    if (!entry || graph::getMesh(entry).getData() == 1)
      return;
    auto writes = llvm::to_vector(entry.getOps<graph::WriteOp>());
    llvm::sort(writes, [](graph::WriteOp a, graph::WriteOp b) {
      Operation *first = a.getValue().getDefiningOp(), *second = b.getValue().getDefiningOp();
      return first == second ? a->isBeforeInBlock(b) : first->isBeforeInBlock(second);
    });
    int64_t bytes = 0;
    for (size_t first = 0, end = 1; end <= writes.size(); ++end) {
      bytes += writes[end - 1].getValue().getType().getNumElements() * sizeof(float);
      if (bytes < bucketBytes && end < writes.size())
        continue;
      reduceBucket(ArrayRef(writes).slice(first, end - first));
      first = end;
      bytes = 0;
    }
  }
};

} // namespace
} // namespace kiln
