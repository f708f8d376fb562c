// Multiplies staged operands with the register tiles of kernels/cpu/.
#pragma once

#include "compiler/backend/cpu/Hints.h"

namespace kiln::cpu {

/// Declares the target's tile functions in a module of kernels.
void declareTiles(mlir::ModuleOp code, kernel::TargetAttr target);

/// sums[rows x columns] = lhs[rows x depth] · rhs[depth x columns], or += if `accumulate` is not 0.
/// `sums` may be written to the end of the last panel.
struct Product {
  kernel::TileAttr tile;
  RowBlock lhs;
  Panels rhs;
  RowBlock sums;
  Expr rows;
  Expr columns;
  Expr depth;
  Expr accumulate = 0;
};

void multiply(KernelBuilder &builder, const Product &product);

/// One of the `count` calls of a tile that cover the rows of a panel's product.
struct TileCall {
  Range rows;
  Expr number;
  Expr count;
};

void forEachTileCall(KernelBuilder &builder, kernel::TileAttr tile, Expr rows,
                     llvm::function_ref<void(const TileCall &)> body);

/// Multiplies the call's rows with the first panel of `rhs`, into the first rows of `sums`.
/// Together the calls fetch as many elements as that panel holds from `upcoming` into L2, and each
/// fetches the blocks that are `wanted`.
void callTile(KernelBuilder &builder, const Product &product, const TileCall &call,
              std::optional<Pointer> upcoming = std::nullopt,
              llvm::ArrayRef<Hints::Block> wanted = {});

} // namespace kiln::cpu
