// A copy converts, transposes and pads the rows, or computes them if they have a prologue.
#include "compiler/backend/cpu/LeftOperand.h"

#include "compiler/backend/loops/Evaluator.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace kiln::cpu {

using loops::Evaluator;

LeftOperand::LeftOperand(KernelBuilder &builder, kernel::MatmulOp op, kernel::TileAttr tile)
    : b(builder), op(op), tile(tile), inPlace(findInPlace()) {}

std::optional<RowBlock> LeftOperand::findInPlace() {
  RankedTensorType type = op.getLhs().getType();
  if (op.getTransposeLhs() || type.getElementType() != tile.getLhsElement() ||
      type.getDimSize(1) % tile.getDepthUnit() != 0)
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
  int64_t crowdedBytes = tile.getRows() <= cacheWays ? 8192 : 2048;
  if (stride * b.getData(tensor).getElementBytes() % crowdedBytes == 0)
    return std::nullopt;
  return RowBlock{b.getData(tensor), stride};
}

RowBlock LeftOperand::get(Range rows, Range steps) {
  if (inPlace)
    return inPlace->from(rows.first, steps.first);
  kernel::BlockingAttr blocking = op.getBlockingAttr();
  RowBlock copy =
      RowBlock::allocate(b, tile.getLhsElement(), blocking.getRows(), blocking.getDepth());
  if (isa<BlockArgument>(op.getLhs()))
    stage(b, Matrix::of(b, op.getLhs(), op.getTransposeLhs()), rows, steps, copy);
  else
    emitPrologue(rows, steps, copy);
  return copy;
}

/// Single vectors are short enough to lie
/// within one tap of a convolution, whose reads then need no gather.
void LeftOperand::emitPrologue(Range rows, Range steps, const RowBlock &copy) {
  int64_t lanesWide = b.getTarget().getLanes(), columns = op.getLhs().getType().getDimSize(1);
  b.loop(0, rows.count, 1, [&](Expr row) {
    Evaluator onRow(b, {rows.first + row});
    b.loop(0, steps.count, lanesWide, [&](Expr offset) {
      Lanes lanes = b.getLanes(steps.first + offset, lanesWide);
      lanes.isAligned = op.getBlockingAttr().getDepth() % lanesWide == 0;
      bool fills = lanes.isAligned && columns % std::max(lanesWide, tile.getDepthUnit()) == 0;
      if (!fills)
        lanes.mask = lanes.columns < columns;
      Expr values = onRow.at(lanes).evaluate(op.getLhs());
      b.store(copy.row(row), b.getLanes(offset, lanesWide),
              fills ? values : select(*lanes.mask, values, 0.0));
    });
  });
}

} // namespace kiln::cpu
