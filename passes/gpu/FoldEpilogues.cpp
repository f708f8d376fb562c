// On a GPU a matmul is a cuBLASLt call, whose epilogue can only add a bias, round, or accumulate
// into a gradient. Anything else runs in the next launch, so the result goes through memory. A
// matmul of 16-bit operands therefore stores it in 16 bits, as under PyTorch's autocast, and so
// does fused attention.
#include "dialects/graph/Annotations.h"
#include "dialects/kernel/GenericAnalysis.h"
#include "passes/Passes.h"
#include "passes/kernel/Generics.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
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

Value createRounding(ImplicitLocOpBuilder b, Value value, Type element) {
  auto wide = cast<RankedTensorType>(value.getType());
  return mapElements(b, RankedTensorType::get(wide.getShape(), element, wide.getEncoding()),
                     {value}, itself);
}

/// Makes a `linalg.generic` read a 16-bit tensor in place of an fp32 one.
void readNarrowed(OpOperand &input, Value narrowed) {
  auto op = cast<linalg::GenericOp>(input.getOwner());
  BlockArgument element = op.getMatchingBlockArgument(&input);
  input.set(narrowed);
  element.setType(getElementTypeOrSelf(narrowed));
  auto b = ImplicitLocOpBuilder::atBlockBegin(op.getLoc(), op.getBody());
  auto widened = arith::ExtFOp::create(b, b.getF32Type(), element);
  element.replaceAllUsesExcept(widened, widened);
}

/// Whether every use of an activation can read it in 16 bits.
bool canNarrow(Value value, Type element) {
  return !element.isF32() && graph::getRows(value.getType()) &&
         llvm::all_of(value.getUses(), [](OpOperand &use) {
           auto op = dyn_cast<linalg::GenericOp>(use.getOwner());
           return op && op.isDpsInput(&use);
         });
}

void narrow(Value value, Type element) {
  if (value.use_empty() || !canNarrow(value, element))
    return;
  Operation *producer = value.getDefiningOp();
  auto uses = llvm::to_vector(llvm::make_pointer_range(value.getUses()));
  Value narrowed = createRounding({producer->getLoc(), producer->getNextNode()}, value, element);
  Operation *rounding = narrowed.getDefiningOp();
  markFolded(rounding);
  graph::setLabel(rounding, graph::getLabel(producer));
  for (OpOperand *use : uses) {
    auto user = cast<linalg::GenericOp>(use->getOwner());
    if (kernel::roundsTo(user, element)) {
      user.getResult(0).replaceAllUsesWith(narrowed);
      user.erase();
    } else {
      readNarrowed(*use, narrowed);
    }
  }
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

  // If another launch reads the result anyway, it can add the bias at no cost and in fp32.
  Value biased = consumer.getResult(0);
  auto next = biased.hasOneUse() ? dyn_cast<linalg::GenericOp>(*biased.user_begin()) : nullptr;
  if (next && !kernel::roundsTo(next, element))
    return narrow(matmul, element);

  markFolded(consumer);
  if (!canNarrow(biased, element))
    return;
  // cuBLASLt requires the bias to have the result's type.
  OpOperand &bias = *consumer.getDpsInputOperand(1);
  readNarrowed(bias, createRounding({matmul.getLoc(), matmul}, bias.get(), element));
  narrow(biased, element);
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

struct FoldEpilogues : impl::FoldEpiloguesBase<FoldEpilogues> {
  void runOnOperation() override {
    getOperation().walk(roundGradient);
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
