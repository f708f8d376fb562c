// Rounds the operands of each op to the precision decided for it. Accumulators, norms and the
// residual stream stay fp32, as under PyTorch's autocast.
#include "dialects/graph/Annotations.h"
#include "passes/Passes.h"

using namespace mlir;

namespace kiln {

#define GEN_PASS_DEF_APPLYPRECISION
#include "passes/Passes.h.inc"

namespace {

/// An activation is rounded once, next to its producer, so that the cast can fuse into that launch.
/// A weight is rounded at each use, so that no copy of it outlives that use. A padded weight is
/// already a copy, and so is rounded like an activation.
Value getNarrowed(OpOperand &operand, Type element) {
  Value value = operand.get();
  Type type = cast<RankedTensorType>(value.getType()).clone(element);
  OpBuilder builder(operand.getOwner());
  if (!graph::getRows(type) && !value.getDefiningOp<graph::ResizeOp>())
    return graph::CastOp::create(builder, operand.getOwner()->getLoc(), type, value);

  for (Operation *user : value.getUsers())
    if (auto narrowed = dyn_cast<graph::CastOp>(user); narrowed && narrowed.getType() == type)
      return narrowed;
  builder.setInsertionPointAfterValue(value);
  return graph::CastOp::create(builder, value.getLoc(), type, value);
}

struct ApplyPrecision : impl::ApplyPrecisionBase<ApplyPrecision> {
  void runOnOperation() override {
    getOperation().walk([](graph::Narrowable op) {
      // tf32 needs no cast because the matmul rounds its operands, and `quantize-matmuls` handles
      // the integers.
      if (Type precision = graph::getDecisions(op).getPrecision();
          isa_and_present<BFloat16Type, Float16Type>(precision))
        for (OpOperand &operand : op.getNarrowableOperands())
          operand.set(getNarrowed(operand, precision));
    });
    // If only the rounded value is used, the fp32 one is never stored, so the cast takes its label.
    getOperation().walk([](graph::CastOp narrowed) {
      if (narrowed.getInput().hasOneUse())
        graph::setLabel(narrowed, graph::getLabel(narrowed.getInput().getDefiningOp()));
    });
  }
};

} // namespace
} // namespace kiln
