// Stores the residual stream in 16 bits. This runs on dispatches, since only they show which values
// go through memory, and a value that stays in registers should not be rounded.
#include "dialects/graph/Annotations.h"
#include "dialects/kernel/GenericAnalysis.h"
#include "passes/Passes.h"
#include "passes/gpu/Narrowing.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace kiln {

#define GEN_PASS_DEF_NARROWRESIDUALS
#include "passes/Passes.h.inc"

namespace {

/// The type that is decided for the op's tensors if it is an addition, and otherwise null.
Type getResidualType(Operation *op) {
  auto sum = dyn_cast_if_present<linalg::GenericOp>(op);
  return sum && kernel::addsTensors(sum) ? graph::getDecisions(sum).getResidual() : nullptr;
}

/// The argument through which a dispatch reads this operand, if it can do so in 16 bits.
BlockArgument getNarrowableArgument(OpOperand &use) {
  auto reader = dyn_cast<kernel::DispatchOp>(use.getOwner());
  if (!reader)
    return nullptr;
  BlockArgument argument = reader.getBody()->getArgument(use.getOperandNumber());
  return canNarrow(argument) ? argument : nullptr;
}

/// The 16-bit type of a result that is the sum or a term of a residual addition, or null.
Type findStoredType(Value result, Value yielded) {
  if (!graph::getRows(result.getType()) || !getElementTypeOrSelf(result).isF32())
    return nullptr;
  if (Type element = getResidualType(yielded.getDefiningOp()))
    return element;
  for (OpOperand &use : result.getUses())
    if (BlockArgument argument = getNarrowableArgument(use))
      for (Operation *user : argument.getUsers())
        if (Type element = getResidualType(user))
          return element;
  return nullptr;
}

/// Rebuilds a dispatch so that it yields these values. The uses of any other must be gone.
kernel::DispatchOp withResults(kernel::DispatchOp old, ValueRange yielded) {
  OpBuilder builder(old);
  auto dispatch =
      kernel::DispatchOp::create(builder, old.getLoc(), yielded.getTypes(), old.getInputs());
  Operation *yield = old.getBody()->getTerminator();
  for (auto [value, result] : llvm::zip_equal(yielded, dispatch.getResults()))
    if (auto found = llvm::find(yield->getOperands(), value); found != yield->operand_end())
      old.getResult(found - yield->operand_begin()).replaceAllUsesWith(result);
  yield->setOperands(yielded);
  dispatch.getRegion().takeBody(old.getRegion());
  old.erase();
  return dispatch;
}

/// The result of the dispatch that holds this value of its body, or null.
Value findResult(kernel::DispatchOp dispatch, Value value) {
  for (OpOperand &use : value.getUses())
    if (isa<kernel::YieldOp>(use.getOwner()))
      return dispatch.getResult(use.getOperandNumber());
  return nullptr;
}

/// The rounding of a value that the body already has for a matmul, or else a new one.
Value getRounding(Value value, Type element) {
  for (Operation *user : value.getUsers())
    if (auto op = dyn_cast<linalg::GenericOp>(user); op && kernel::roundsTo(op, element))
      return op.getResult(0);
  return createRounding({value.getLoc(), value.getParentBlock()->getTerminator()}, value, element);
}

kernel::DispatchOp narrowResult(kernel::DispatchOp dispatch, Value wide) {
  Type element = findStoredType(findResult(dispatch, wide), wide);
  if (!element || llvm::none_of(findResult(dispatch, wide).getUses(), getNarrowableArgument))
    return dispatch;
  Value rounded = getRounding(wide, element);
  SetVector<Value> yielded(llvm::from_range, dispatch.getBody()->getTerminator()->getOperands());
  if (yielded.insert(rounded))
    dispatch = withResults(dispatch, yielded.getArrayRef());

  for (OpOperand *use : collectUses(findResult(dispatch, wide))) {
    if (BlockArgument argument = getNarrowableArgument(*use)) {
      use->set(findResult(dispatch, rounded));
      argument.setType(rounded.getType());
      for (OpOperand *read : collectUses(argument))
        readNarrowed(*read, argument);
    }
  }
  if (!findResult(dispatch, wide).use_empty())
    return dispatch;
  graph::setLabel(rounded.getDefiningOp(), graph::getLabel(wide.getDefiningOp()));
  yielded.remove(wide);
  return withResults(dispatch, yielded.getArrayRef());
}

struct NarrowResiduals : impl::NarrowResidualsBase<NarrowResiduals> {
  void runOnOperation() override {
    getOperation().walk([](kernel::DispatchOp dispatch) {
      Block &body = *dispatch.getBody();
      if (isa<linalg::GenericOp>(kernel::getRoot(body)))
        for (Value wide : llvm::to_vector(body.getTerminator()->getOperands()))
          dispatch = narrowResult(dispatch, wide);
    });
  }
};

} // namespace
} // namespace kiln
