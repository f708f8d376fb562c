// Multiplies staged operands with the register tile of kernels/cpu/Tile.h.
#pragma once

#include "compiler/backend/cpu/Staging.h"

namespace kiln::cpu {

/// The tile functions' names start with this.
constexpr llvm::StringLiteral tilePrefix = "kilnTile";

/// Declares the tile functions in a module of kernels.
void declareTiles(mlir::ModuleOp code);

/// sums[rows x columns] = lhs[rows x depth] · rhs[depth x columns], or += if `accumulate` is not 0.
/// `sums` is written to the end of the last panel.
struct Product {
  RowBlock lhs;
  Panels rhs;
  RowBlock sums;
  Expr rows;
  Expr columns;
  Expr depth;
  Expr accumulate = 0;
};

void multiply(KernelBuilder &builder, const Product &product);

/// The product with the first panel of `rhs` alone. Meanwhile as many elements as that panel holds
/// are fetched from `upcoming` into L2, and each tile's sums ahead of it.
void multiplyPanel(KernelBuilder &builder, const Product &product, std::optional<Pointer> upcoming);

} // namespace kiln::cpu
