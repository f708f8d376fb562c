// A copy converts, transposes and pads the rows, or computes them with the matmul's prologue.
#include "compiler/backend/cpu/LeftOperand.h"

#include "compiler/backend/loops/Evaluator.h"

using namespace mlir;

namespace kiln::cpu {

using loops::Evaluator;

LeftOperand::LeftOperand(KernelBuilder &builder, kernel::MatmulOp op,
                         kernel::MicrokernelAttr microkernel)
    : b(builder), op(op), microkernel(microkernel), inPlace(findInPlace()) {}

std::optional<RowBlock> LeftOperand::findInPlace() {
  if (auto windows = op.getLhs().getDefiningOp<kernel::UnfoldOp>())
    return RowBlock{b.getData(windows.getSource()), windows.getRowStride()};
  RankedTensorType type = op.getLhs().getType();
  if (!isa<BlockArgument>(op.getLhs()) || op.getTransposeLhs() ||
      !microkernel.canReadInPlace(type, type.getDimSize(1)))
    return std::nullopt;
  return RowBlock{b.getData(op.getLhs()), type.getDimSize(1)};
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

PrefetchHint LeftOperand::hintTransposed(Range rows, Range kBlock, Expr part, Expr parts) const {
  kernel::MatmulOp matmul = op;
  Matrix source = Matrix::of(b, matmul.getLhs(), /*isTransposed=*/true);
  Expr count = ceilDiv(kBlock.count, parts), first = min(part * count, kBlock.count);
  // The piece seldom starts at a cache line, so it may reach into one more.
  int64_t line = plan::AllocOp::alignment / source.data.getElementBytes();
  return {source.data + ((kBlock.first + first) * source.stride + rows.first),
          source.stride,
          min(count, kBlock.count - first),
          rows.count + rows.first % line,
          matmul.getBlockingAttr().getK(),
          matmul.getBlockingAttr().getRows() + line};
}

/// Uses vectors of one register, which are short enough to stay within one tap of a convolution.
/// The reads are then contiguous and need no gather.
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
