// The rules of the kernel ops.
#include "dialects/kernel/Kernel.h"

#include "mlir/Interfaces/DestinationStyleOpInterface.h"

using namespace mlir;

namespace kiln::kernel {

Operation *getRoot(Block &body) {
  if (auto matmuls = body.getOps<MatmulOp>(); !matmuls.empty())
    return *matmuls.begin();
  return &*llvm::find_if(body, [](Operation &op) { return !isa<InitOp>(op); });
}

BlockArgument getOverwrittenArgument(Block &body, unsigned index) {
  Value value = body.getTerminator()->getOperand(index);
  if (auto member = value.getDefiningOp<DispatchOp>()) {
    BlockArgument old =
        getOverwrittenArgument(*member.getBody(), cast<OpResult>(value).getResultNumber());
    return old ? cast<BlockArgument>(member.getOperand(old.getArgNumber())) : nullptr;
  }
  while (auto producer = value.getDefiningOp<DestinationStyleOpInterface>())
    value = producer.getTiedOpOperand(cast<OpResult>(value))->get();
  return dyn_cast<BlockArgument>(value);
}

LogicalResult DispatchOp::verifyRegions() {
  if (!llvm::equal(getBody()->getArgumentTypes(), getInputs().getTypes()))
    return emitOpError("wants a body whose arguments have the types of its inputs");
  auto yield = dyn_cast<YieldOp>(getBody()->getTerminator());
  if (!yield || !llvm::equal(yield.getOperandTypes(), getResultTypes()))
    return emitOpError("wants a body that yields the types of its results");
  return success();
}

/// The rows and columns of a matrix or of its transpose.
static std::array<int64_t, 2> getMatrixShape(Value matrix, bool transpose) {
  auto type = cast<RankedTensorType>(matrix.getType());
  return {type.getDimSize(transpose ? 1 : 0), type.getDimSize(transpose ? 0 : 1)};
}

LogicalResult MatmulOp::verify() {
  auto [rows, depth] = getMatrixShape(getLhs(), getTransposeLhs());
  auto [rhsDepth, columns] = getMatrixShape(getRhs(), getTransposeRhs());
  if (depth != rhsDepth || getMatrixShape(getResult(), false) != std::array{rows, columns})
    return emitOpError() << "cannot make " << getType() << " from " << getOperandTypes();
  if (getPanels(getLhs().getType()) || (getPanels(getRhs().getType()) && getTransposeRhs()))
    return emitOpError("reads panels only as its right operand, and not transposed");

  BlockingAttr blocking = getBlockingAttr();
  TargetAttr target = TargetAttr::lookup(*this);
  if (!blocking || !target)
    return success();
  TileAttr tile = target.getTile(getLhs().getType().getElementType());
  if (getUnsignedLhs() != tile.getUnsignedLhs())
    return emitOpError() << "differs in the sign of its left operand from " << tile;
  auto isWhole = [](int64_t size, int64_t unit) { return size > 0 && size % unit == 0; };
  if (!isWhole(blocking.getRows(), 1) || !isWhole(blocking.getColumns(), target.getTileColumns()) ||
      !isWhole(blocking.getDepth(), tile.getDepthUnit()))
    return emitOpError() << "wants blocks of whole panels but got " << blocking;
  return success();
}

double MatmulOp::getFlops() {
  SmallVector<int64_t> result = graph::getBoundShape(getType());
  int64_t depth = graph::getBoundShape(getLhs().getType())[getDepthDimension()];
  return 2.0 * result[0] * result[1] * depth;
}

LogicalResult PackOp::verify() {
  if (!getPanels(getType()) ||
      getMatrixShape(getSource(), getTranspose()) != getMatrixShape(getResult(), false))
    return emitOpError() << "wants panels of its source's shape but got " << getType();
  return success();
}

} // namespace kiln::kernel
