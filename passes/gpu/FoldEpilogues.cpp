// On a GPU a matmul is a cuBLASLt call, whose epilogue can only add a bias, apply ReLU or tanh
// GELU, round, or accumulate into a gradient. Anything else runs in the next launch, so the result
// goes through memory. A matmul of 16-bit operands therefore stores it in 16 bits, as under
// PyTorch's autocast, and so does fused attention.
#include "dialects/graph/Annotations.h"
#include "dialects/kernel/GenericAnalysis.h"
#include "passes/Passes.h"
#include "passes/gpu/Narrowing.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace kiln {

#define GEN_PASS_DEF_FOLDEPILOGUES
#include "passes/Passes.h.inc"

namespace {

void markFolded(Operation *op) { op->setAttr(kernel::foldedMark, UnitAttr::get(op->getContext())); }

/// The only user of a value, if that is a `linalg.generic` with the value as its first input.
linalg::GenericOp getSoleConsumer(Value value) {
  bool isFirst = value.hasOneUse() && value.use_begin()->getOperandNumber() == 0;
  return isFirst ? dyn_cast<linalg::GenericOp>(*value.user_begin()) : nullptr;
}

void narrow(Value value, Type element) {
  if (element.isF32() || value.use_empty() || !canNarrow(value))
    return;
  Operation *producer = value.getDefiningOp();
  SmallVector<OpOperand *> uses = collectUses(value);
  Value narrowed = createRounding({producer->getLoc(), producer->getNextNode()}, value, element);
  markFolded(narrowed.getDefiningOp());
  graph::setLabel(narrowed.getDefiningOp(), graph::getLabel(producer));
  redirectToNarrowed(uses, narrowed);
}

/// The activation of a biased result, if cuBLASLt can apply it and so save its launch. That is only
/// done before a rounding, which hides the error of the library's fast tanh.
linalg::GenericOp findFoldableActivation(Value biased, Type element) {
  linalg::GenericOp op = getSoleConsumer(biased);
  std::optional<graph::Activation> function = op ? kernel::getActivation(op) : std::nullopt;
  if (function != graph::Activation::GeluTanh && function != graph::Activation::Relu)
    return nullptr;
  // A recomputed layer must round as the original does, and its backward needs the input.
  auto entry = op->getParentOfType<graph::EntryOp>();
  if (entry == graph::EntryOp::findDifferentiated(entry->getParentOfType<ModuleOp>()))
    return nullptr;
  // Nothing could replace the epilogue if cuBLASLt refused it for an unaligned result.
  bool isAligned = cast<ShapedType>(biased.getType()).getShape().back() % 8 == 0;
  linalg::GenericOp next = getSoleConsumer(op.getResult(0));
  return isAligned && next && kernel::roundsTo(next, element) ? op : nullptr;
}

/// A 16-bit copy of the value that already exists before `position`, or null.
Value findRounded(Value value, Operation *position) {
  for (Operation *user : value.getUsers())
    if (auto op = dyn_cast<linalg::GenericOp>(user);
        op && kernel::roundsTo(op, getElementTypeOrSelf(op.getType(0))) &&
        op->isBeforeInBlock(position))
      return op.getResult(0);
  return nullptr;
}

/// The windows of a loss share one rounding of their bias.
Value getRoundedBias(Value bias, kernel::MatmulOp matmul, Type element) {
  if (Value rounded = findRounded(bias, matmul);
      rounded && getElementTypeOrSelf(rounded) == element)
    return rounded;
  return createRounding({matmul.getLoc(), matmul}, bias, element);
}

void foldIntoMatmul(kernel::MatmulOp matmul) {
  Type element = getElementTypeOrSelf(matmul.getLhs());
  linalg::GenericOp consumer = getSoleConsumer(matmul);
  if (consumer && kernel::accumulates(consumer))
    return markFolded(consumer);
  // cuBLASLt may refuse the bias epilogue for a result of one column.
  bool hasOneColumn = cast<ShapedType>(matmul.getType()).getShape().back() == 1;
  if (!consumer || !kernel::addsBias(consumer) || hasOneColumn)
    return narrow(matmul, element);

  Value result = consumer.getResult(0);
  if (linalg::GenericOp activation = findFoldableActivation(result, element)) {
    markFolded(activation);
    result = activation.getResult(0);
  }

  // If another launch reads the result anyway, it can add the bias at no cost and in fp32.
  auto next = result.hasOneUse() ? dyn_cast<linalg::GenericOp>(*result.user_begin()) : nullptr;
  if (next && !kernel::roundsTo(next, element))
    return narrow(matmul, element);

  markFolded(consumer);
  if (element.isF32() || !canNarrow(result))
    return;
  // cuBLASLt requires the bias to have the result's type.
  OpOperand &bias = *consumer.getDpsInputOperand(1);
  readNarrowed(bias, getRoundedBias(bias.get(), matmul, element));
  narrow(result, element);
}

/// The tensor cores read dO in 16 bits, so its producer may as well store it that way.
void roundGradient(graph::AttentionGradOp op) {
  Type element = getElementTypeOrSelf(op.getProjections()[0]);
  if (element.isF32())
    return;
  Value gradient = op.getGradient();
  ImplicitLocOpBuilder b(gradient.getLoc(), op.getContext());
  b.setInsertionPointAfterValue(gradient);
  op.getGradientMutable().set(createRounding(b, gradient, element));
}

/// The gradient of a vocabulary's bias is too wide to be summed by the launch that computes its
/// terms. It reads the copy that the matmuls read, so that no fp32 copy is stored for it alone.
void sumRounded(linalg::GenericOp op) {
  if (!kernel::isColumnSum(op) || op.getNumDpsInputs() != 1 ||
      kernel::getLoopType(op).getDimSize(1) <= kernel::maxFusedSumColumns)
    return;
  OpOperand &terms = *op.getDpsInputOperand(0);
  if (Value rounded = findRounded(terms.get(), op))
    readNarrowed(terms, rounded);
}

struct FoldEpilogues : impl::FoldEpiloguesBase<FoldEpilogues> {
  void runOnOperation() override {
    getOperation().walk(roundGradient);
    getOperation().walk(sumRounded);
    SmallVector<Operation *> roots;
    getOperation().walk([&](Operation *op) {
      if (isa<kernel::MatmulOp, graph::AttentionOp, graph::AttentionGradOp>(op))
        roots.push_back(op);
    });
    for (Operation *op : roots) {
      graph::DecisionsAttr decisions = graph::getDecisions(op);
      if (auto matmul = dyn_cast<kernel::MatmulOp>(op)) {
        if (isa_and_present<FloatTF32Type>(decisions.getPrecision()))
          op->setAttr(kernel::tf32Mark, UnitAttr::get(&getContext()));
        if (decisions.getFuseEpilogue())
          foldIntoMatmul(matmul);
        continue;
      }
      // The gradients of terms, which come last, are summed in memory and so stay fp32.
      MutableArrayRef<OpOperand> projections = cast<graph::Narrowable>(op).getNarrowableOperands();
      for (auto [result, projection] : llvm::zip(op->getResults(), projections))
        narrow(result, getElementTypeOrSelf(projection.get()));
    }
  }
};

} // namespace
} // namespace kiln
