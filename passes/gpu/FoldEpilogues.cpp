// On a GPU a matmul is a library's call, whose epilogue can only add a bias, round, or add to a
// gradient. All else waits for the next launch, so a product of 16-bit operands is stored in 16
// bits, as under PyTorch's autocast. Fused attention rounds its results likewise.
#include "dialects/graph/Annotations.h"
#include "dialects/kernel/Folding.h"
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
linalg::GenericOp getSoleStep(Value value) {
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
  linalg::GenericOp step = getSoleStep(matmul);
  if (step && kernel::accumulates(step))
    return markFolded(step);
  if (!step || !kernel::addsBias(step))
    return narrow(matmul, element);

  // The launch that reads the sum can add the bias for nothing, and without rounding it.
  Value biased = step.getResult(0);
  auto next = biased.hasOneUse() ? dyn_cast<linalg::GenericOp>(*biased.user_begin()) : nullptr;
  if (next && !kernel::roundsTo(next, element))
    return narrow(matmul, element);

  markFolded(step);
  if (!canNarrow(biased, element))
    return;
  // The library wants the bias in the type of the result.
  OpOperand &bias = *step.getDpsInputOperand(1);
  readNarrowed(bias, createRounding({matmul.getLoc(), matmul}, bias.get(), element));
  narrow(biased, element);
}

struct FoldEpilogues : impl::FoldEpiloguesBase<FoldEpilogues> {
  void runOnOperation() override {
    SmallVector<Operation *> products;
    getOperation().walk([&](Operation *op) {
      if (isa<kernel::MatmulOp, graph::AttentionOp, graph::AttentionGradOp>(op))
        products.push_back(op);
    });
    for (Operation *op : products) {
      graph::DecisionsAttr decisions = graph::getDecisions(op);
      if (auto matmul = dyn_cast<kernel::MatmulOp>(op)) {
        if (isa_and_present<FloatTF32Type>(decisions.getPrecision()))
          op->setAttr(kernel::tf32Mark, UnitAttr::get(&getContext()));
        if (decisions.getFuseEpilogue())
          foldIntoMatmul(matmul);
        continue;
      }
      Value projection = cast<graph::Narrowable>(op).getNarrowableOperands()[0].get();
      for (Value result : op->getResults())
        narrow(result, getElementTypeOrSelf(projection));
    }
  }
};

} // namespace
} // namespace kiln
