// The loops over register tiles.
#include "compiler/backend/cpu/Tiles.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;

namespace kiln::cpu {

static std::string getTileName(Type element) {
  return tilePrefix.str() + (element.isBF16() ? "Bf16" : "F32");
}

void declareTiles(ModuleOp code) {
  auto b = ImplicitLocOpBuilder::atBlockBegin(code.getLoc(), code.getBody());
  Type index = b.getIndexType();
  Type pointer = LLVM::LLVMPointerType::get(b.getContext());
  FunctionType type = b.getFunctionType(
      {index, index, pointer, index, pointer, pointer, index, index, pointer, index}, {});
  for (Type element : {Type(b.getF32Type()), Type(b.getBF16Type())})
    func::FuncOp::create(b, getTileName(element), type).setPrivate();
}

/// A tile starts by loading its sums, and can do nothing until they arrive.
static void prefetchSums(KernelBuilder &b, const RowBlock &sums) {
  constexpr int64_t line = plan::AllocOp::alignment / sizeof(float);
  for (int64_t row = 0; row < b.getTarget().getTileRows(); ++row)
    for (int64_t column = 0; column < b.getTarget().getTileColumns(); column += line)
      b.prefetch(sums.row(row) + column, /*level=*/1);
}

void multiplyPanel(KernelBuilder &b, const Product &product, std::optional<Pointer> upcoming) {
  // The rows are shared evenly, because a tile of one or two rows waits on its own sums.
  Expr tiles = ceilDiv(product.rows, b.getTarget().getTileRows());
  Expr divisor = max(tiles, 1);
  Expr leastRows = product.rows / divisor;
  Expr largerTiles = product.rows % divisor;
  Expr depth = padDepth(product.depth);

  // Each tile fetches its share of the upcoming panel, at most a cache line at a time.
  constexpr int64_t bytesPerPrefetch = 256;
  int64_t elementsPerPrefetch = bytesPerPrefetch / product.rhs.data.getElementBytes();
  Pointer prefetch{upcoming.value_or(product.rhs.data).address, b.getI8Type()};
  Expr prefetchStep = 0;
  if (upcoming)
    prefetchStep = min(ceilDiv(elementsPerPrefetch * upcoming->getElementBytes(), divisor),
                       plan::AllocOp::alignment);
  Expr prefetchShare = depth * product.rhs.width / elementsPerPrefetch * prefetchStep;

  b.loop(0, tiles, 1, [&](Expr tile) {
    Expr first = tile * leastRows + min(tile, largerTiles);
    Expr rows = leastRows + select(tile < largerTiles, 1, 0);
    if (upcoming) {
      Expr staysInPanel = tile + 1 < tiles;
      Expr nextRow = select(staysInPanel, first + rows, 0);
      prefetchSums(b, product.sums.from(nextRow, select(staysInPanel, 0, product.rhs.width)));
    }
    func::CallOp::create(
        b, getTileName(product.lhs.data.element), TypeRange(),
        ValueRange{b.toIndex(rows), b.toIndex(depth), product.lhs.row(first).address.value(),
                   b.toIndex(product.lhs.stride), product.rhs.data.address.value(),
                   product.sums.row(first).address.value(), b.toIndex(product.sums.stride),
                   b.toIndex(product.accumulate), (prefetch + tile * prefetchShare).address.value(),
                   b.toIndex(prefetchStep)});
  });
}

void multiply(KernelBuilder &b, const Product &product) {
  b.loop(0, product.columns, product.rhs.width, [&](Expr column) {
    Product panel = product;
    panel.rhs = product.rhs.from(0, column);
    panel.sums = product.sums.from(0, column);
    multiplyPanel(b, panel, std::nullopt);
  });
}

} // namespace kiln::cpu
