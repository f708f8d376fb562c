// The loops over register tiles.
#include "compiler/backend/cpu/Gemm.h"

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

void declareTiles(ModuleOp code, kernel::TargetAttr target) {
  auto b = ImplicitLocOpBuilder::atBlockBegin(code.getLoc(), code.getBody());
  Type index = b.getIndexType();
  Type pointer = LLVM::LLVMPointerType::get(b.getContext());
  FunctionType type = b.getFunctionType({index, index, index, pointer, index, pointer, pointer,
                                         index, index, pointer, index, pointer, pointer},
                                        {});
  for (kernel::TileAttr tile : target.getTiles())
    func::FuncOp::create(b, tile.getSymbol(), type).setPrivate();
}

void forEachTileCall(KernelBuilder &b, kernel::TileAttr tile, Expr rows,
                     function_ref<void(const TileCall &)> body) {
  // The rows are shared evenly, because a tile of one or two rows waits on its own sums.
  Expr count = ceilDiv(rows, tile.getRows());
  Expr divisor = max(count, 1);
  Expr leastRows = rows / divisor;
  Expr largerCalls = rows % divisor;
  b.loop(0, count, 1, [&](Expr number) {
    Expr first = number * leastRows + min(number, largerCalls);
    body({{first, leastRows + select(number < largerCalls, 1, 0)}, number, divisor});
  });
}

void callTile(KernelBuilder &b, const Product &product, const TileCall &call,
              std::optional<Pointer> upcoming, ArrayRef<Hints::Block> wanted) {
  Expr depth = roundUp(product.depth, product.tile.getDepthUnit());

  // Each call fetches its share of the upcoming panel, at most a cache line at a time.
  constexpr int64_t bytesPerPrefetch = 256;
  int64_t elementsPerPrefetch = bytesPerPrefetch / product.rhs.data.getElementBytes();
  Pointer prefetch{upcoming.value_or(product.rhs.data).address, b.getI8Type()};
  Expr prefetchStep = 0;
  if (upcoming) {
    prefetchStep = min(ceilDiv(elementsPerPrefetch * upcoming->getElementBytes(), call.count),
                       plan::AllocOp::alignment);
    Expr share = depth * product.rhs.width / elementsPerPrefetch * prefetchStep;
    prefetch = prefetch + call.number * share;
  }

  Hints hints = Hints::list(b, product.tile, wanted);
  func::CallOp::create(
      b, product.tile.getSymbol(), TypeRange(),
      ValueRange{b.toIndex(call.rows.count), b.toIndex(product.columns), b.toIndex(depth),
                 product.lhs.row(call.rows.first).address.value(), b.toIndex(product.lhs.stride),
                 product.rhs.data.address.value(), product.sums.data.address.value(),
                 b.toIndex(product.sums.stride), b.toIndex(product.accumulate),
                 prefetch.address.value(), b.toIndex(prefetchStep), hints.begin.address.value(),
                 hints.end.address.value()});
}

void multiply(KernelBuilder &b, const Product &product) {
  b.loop(0, product.columns, product.rhs.width, [&](Expr column) {
    Product panel = product;
    panel.rhs = product.rhs.from(0, column);
    panel.columns = product.columns - column;
    forEachTileCall(b, product.tile, product.rows, [&](const TileCall &call) {
      panel.sums = product.sums.from(call.rows.first, column);
      callTile(b, panel, call);
    });
  });
}

} // namespace kiln::cpu
