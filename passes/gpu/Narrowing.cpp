// A reader of a narrowed tensor extends each element at the start of its formula.
#include "passes/gpu/Narrowing.h"

#include "dialects/kernel/GenericAnalysis.h"
#include "passes/kernel/Generics.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace kiln {

Value createRounding(ImplicitLocOpBuilder builder, Value value, Type element) {
  return mapElements(builder, cast<RankedTensorType>(value.getType()).clone(element), {value},
                     itself);
}

bool canReadNarrowed(OpOperand &use) {
  auto op = dyn_cast<linalg::GenericOp>(use.getOwner());
  return op ? op.isDpsInput(&use) : isa<tensor::ExtractOp>(use.getOwner());
}

void readNarrowed(OpOperand &use, Value narrowed) {
  auto op = dyn_cast<linalg::GenericOp>(use.getOwner());
  Value element = op ? Value(op.getMatchingBlockArgument(&use)) : use.getOwner()->getResult(0);
  use.set(narrowed);
  element.setType(getElementTypeOrSelf(narrowed));
  ImplicitLocOpBuilder b(use.getOwner()->getLoc(), narrowed.getContext());
  b.setInsertionPointAfterValue(element);
  auto widened = arith::ExtFOp::create(b, b.getF32Type(), element);
  element.replaceAllUsesExcept(widened, widened);
}

/// Whether the use only moves elements to an output, as a slice of padded logits does.
static bool isCopiedToOutput(OpOperand &use) {
  return isa<tensor::ExtractOp>(use.getOwner()) &&
         llvm::any_of(use.getOwner()->getParentOp()->getUsers(), llvm::IsaPred<graph::OutputOp>);
}

bool canNarrow(Value value) {
  return graph::getRows(value.getType()) && llvm::all_of(value.getUses(), canReadNarrowed) &&
         llvm::none_of(value.getUses(), isCopiedToOutput);
}

void redirectToNarrowed(ArrayRef<OpOperand *> uses, Value narrowed) {
  for (OpOperand *use : uses) {
    auto user = dyn_cast<linalg::GenericOp>(use->getOwner());
    if (user && kernel::roundsTo(user, getElementTypeOrSelf(narrowed))) {
      user.getResult(0).replaceAllUsesWith(narrowed);
      user.erase();
    } else {
      readNarrowed(*use, narrowed);
    }
  }
}

SmallVector<OpOperand *> collectUses(Value value) {
  return llvm::to_vector(llvm::make_pointer_range(value.getUses()));
}

} // namespace kiln
