// Quantizes the matmuls whose precision is an integer. Later passes hoist a weight's quantization
// into `bind`, and fuse an activation's into its producer if that computes whole rows.
#include "dialects/graph/Annotations.h"
#include "dialects/kernel/GenericAnalysis.h"
#include "passes/DecisionReport.h"
#include "passes/Passes.h"
#include "passes/kernel/Quantizers.h"

using namespace mlir;

namespace kiln {

#define GEN_PASS_DEF_QUANTIZEMATMULS
#include "passes/Passes.h.inc"

Value roundToIntegers(ImplicitLocOpBuilder &b, Value input, Type element, Access scales,
                      Value offsets) {
  Access reciprocals = scales;
  reciprocals.tensor = mapElements(b, scales.tensor.getType(), {scales.tensor},
                                   [](ArrayRef<Expr> x) { return 1.0 / x[0]; });
  SmallVector<Access> inputs{input, reciprocals};
  if (offsets)
    inputs.push_back(offsets);
  Type type = cast<RankedTensorType>(input.getType()).clone(element);
  return mapElements(b, type, inputs, [&](ArrayRef<Expr> x) {
    Expr offset = offsets ? x[2] : kernel::integerRounder;
    return fma(x[0], x[1], offset).bitcast(b.getI32Type());
  });
}

Value findAbsMax(ImplicitLocOpBuilder &b, Value matrix) {
  return maxAlongRows(b, {matrix}, [&](ArrayRef<Expr> x) {
    return (x[0].bitcast(b.getI32Type()) & INT32_MAX).bitcast(b.getF32Type());
  });
}

namespace {

void markAttention(Operation *op) {
  if (!isa_and_present<IntegerType>(graph::getDecisions(op).getPrecision()))
    return;
  if (isa<graph::AttentionOp>(op))
    op->setAttr(kernel::int16Mark, UnitAttr::get(op->getContext()));
  else if (auto unfused = dyn_cast<graph::PvOp>(op); unfused && unfused.getSpans())
    reportApplied(op, "precision", "fp32", "only linear ops and fused attention are int16");
}

struct QuantizeMatmuls : impl::QuantizeMatmulsBase<QuantizeMatmuls> {
  void runOnOperation() override {
    getOperation().walk(markAttention);
    Int8Quantizer int8;
    Int16Quantizer int16;
    getOperation().walk([&](kernel::MatmulOp op) {
      auto precision = dyn_cast_if_present<IntegerType>(graph::getDecisions(op).getPrecision());
      if (!precision)
        return;
      ImplicitLocOpBuilder b(op.getLoc(), op);
      FailureOr<Value> result =
          precision.isInteger(8) ? int8.multiply(b, op) : int16.multiply(b, op);
      if (failed(result))
        return signalPassFailure();
      op.replaceAllUsesWith(*result);
      op.erase();
    });
  }
};

} // namespace
} // namespace kiln
