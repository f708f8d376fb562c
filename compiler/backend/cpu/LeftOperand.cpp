// A copy converts, transposes and pads the rows, or computes them if they have a prologue.
#include "compiler/backend/cpu/LeftOperand.h"

#include "compiler/backend/loops/Evaluator.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace kiln::cpu {

using loops::Evaluator;

LeftOperand::LeftOperand(KernelBuilder &builder, kernel::MatmulOp op,
                         kernel::MicrokernelAttr microkernel)
    : b(builder), op(op), microkernel(microkernel), inPlace(findInPlace()) {}

std::optional<RowBlock> LeftOperand::findInPlace() {
  RankedTensorType type = op.getLhs().getType();
  if (op.getTransposeLhs() || type.getElementType() != microkernel.getLhsElement() ||
      type.getDimSize(1) % microkernel.getKUnit() != 0)
    return std::nullopt;

  Value tensor = op.getLhs();
  int64_t stride = type.getDimSize(1);
  if (auto prologue = tensor.getDefiningOp<linalg::GenericOp>()) {
    auto stretches = prologue->getAttrOfType<IntegerAttr>(kernel::stretchStrideMark);
    if (!stretches)
      return std::nullopt;
    tensor = (*prologue.getBody()->getOps<tensor::ExtractOp>().begin()).getTensor();
    stride = stretches.getInt();
  }

  // Rows that are a large power of two apart share too few of the caches' sets.
  constexpr int64_t cacheWays = 8;
  int64_t conflictingStride = microkernel.getRows() <= cacheWays ? 8192 : 2048;
  if (stride * b.getData(tensor).getElementBytes() % conflictingStride == 0)
    return std::nullopt;
  return RowBlock{b.getData(tensor), stride};
}

RowBlock LeftOperand::get(Range rows, Range kBlock) {
  if (inPlace)
    return inPlace->from(rows.first, kBlock.first);
  kernel::BlockingAttr blocking = op.getBlockingAttr();
  RowBlock copy =
      RowBlock::allocate(b, microkernel.getLhsElement(), blocking.getRows(), blocking.getK());
  if (isa<BlockArgument>(op.getLhs()))
    stage(b, Matrix::of(b, op.getLhs(), op.getTransposeLhs()), rows, kBlock, copy);
  else
    emitPrologue(rows, kBlock, copy);
  return copy;
}

/// Single vectors are short enough to lie
/// within one tap of a convolution, whose reads then need no gather.
void LeftOperand::emitPrologue(Range rows, Range kBlock, const RowBlock &copy) {
  int64_t width = b.getTarget().getLanes(), columns = op.getLhs().getType().getDimSize(1);
  b.loop(0, rows.count, 1, [&](Expr row) {
    Evaluator onRow(b, {rows.first + row});
    b.loop(0, kBlock.count, width, [&](Expr offset) {
      Lanes lanes = b.getLanes(kBlock.first + offset, width);
      lanes.isAligned = op.getBlockingAttr().getK() % width == 0;
      bool isFull = lanes.isAligned && columns % std::max(width, microkernel.getKUnit()) == 0;
      if (!isFull)
        lanes.mask = lanes.columns < columns;
      Expr values = onRow.at(lanes).evaluate(op.getLhs());
      b.store(copy.row(row), b.getLanes(offset, width),
              isFull ? values : select(*lanes.mask, values, 0.0));
    });
  });
}

} // namespace kiln::cpu
