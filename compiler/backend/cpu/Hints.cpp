// A hint is an address, and stands for the two cache lines from there.
#include "compiler/backend/cpu/Hints.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;

namespace kiln::cpu {

static int64_t getColumnsPerHint(const Hints::Block &block) {
  return 2 * plan::AllocOp::alignment / block.first.getElementBytes();
}

Hints Hints::list(KernelBuilder &b, kernel::TileAttr tile, ArrayRef<Block> blocks) {
  int64_t capacity = 0;
  for (const Block &block : blocks)
    capacity += tile.getRows() * llvm::divideCeil(block.maxColumns, getColumnsPerHint(block));
  Pointer begin = b.allocate(b.getI64Type(), capacity), end = begin;

  for (const Block &block : blocks) {
    Expr pieces = ceilDiv(block.columns, getColumnsPerHint(block));
    b.loop(0, block.rows, 1, [&](Expr row) {
      b.loop(0, pieces, 1, [&](Expr piece) {
        Pointer wanted = block.first + (row * block.stride + piece * getColumnsPerHint(block));
        LLVM::StoreOp::create(b, wanted.address.value(),
                              (end + (row * pieces + piece)).address.value());
      });
    });
    end = end + block.rows * pieces;
  }
  return {begin, end};
}

} // namespace kiln::cpu
