// Computes a projection onto a vocabulary and its loss one window of rows at a time. Since
// differentiation places each loss's backward right after it, one window's logits are dead before
// the next one's exist, and nothing is computed twice.
#include "dialects/graph/Annotations.h"
#include "passes/DeadOps.h"
#include "passes/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace kiln {

#define GEN_PASS_DEF_WINDOWLOSS
#include "passes/Passes.h.inc"

namespace {

/// Each window packs the vocabulary's weights and adds to their gradient. With this many rows, that
/// overhead is a few percent.
constexpr int64_t minWindowRows = 512;
/// With fewer classes, the logits take no more memory than a layer's other activations.
constexpr int64_t minClasses = 4096;

void windowLoss(graph::CrossEntropyOp loss, int64_t maxWindows) {
  auto linear = loss.getLogits().getDefiningOp<graph::LinearOp>();
  graph::RowsAttr all = graph::getRows(loss.getLogits().getType());
  if (!linear || !linear->hasOneUse() || linear.getType().getDimSize(1) < minClasses ||
      all.getBound() <= minWindowRows)
    return;

  ImplicitLocOpBuilder b(loss.getLoc(), loss);
  int64_t rows = std::max(minWindowRows, llvm::divideCeilSigned(all.getBound(), maxWindows));
  SmallVector<Value> totals;
  for (int64_t first = 0; first < all.getBound(); first += rows) {
    auto window = graph::RowsAttr::get(b.getContext(), all.getName(), rows, first, /*fixed=*/false);
    Value indices = graph::RowNumbersOp::create(b, graph::getRowsType(window, {}, b.getI32Type()),
                                                arith::ConstantIntOp::create(b, first, 32));
    auto cloneOnWindow = [&](Operation *op, Value logits) {
      SmallVector<Value> operands(op->getOperands());
      for (Value &operand : operands)
        if (operand == linear)
          operand = logits;
        else if (graph::getRows(operand.getType()))
          operand = graph::GatherOp::create(b, graph::withRows(operand.getType(), window), operand,
                                            indices, /*padding_row=*/nullptr);
      Operation *clone = b.clone(*op);
      clone->setOperands(operands);
      graph::setLabel(clone, nullptr);
      return clone->getResults();
    };
    Value logits = cloneOnWindow(linear, nullptr)[0];
    logits.setType(graph::withRows(logits.getType(), window));
    SmallVector<Value> sums(cloneOnWindow(loss, logits));
    for (auto [sum, total] : llvm::zip(sums, totals))
      sum = graph::AddOp::create(b, total, sum);
    totals = sums;
  }
  loss.replaceAllUsesWith(totals);
}

struct WindowLoss : impl::WindowLossBase<WindowLoss> {
  using Base::Base;

  void runOnOperation() override {
    getOperation().walk([&](graph::CrossEntropyOp loss) { windowLoss(loss, maxWindows); });
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace kiln
