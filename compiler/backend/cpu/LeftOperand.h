// Gives a matmul's rows to the register tile: where they lie, or else in a copy.
#pragma once

#include "compiler/backend/cpu/Staging.h"

namespace kiln::cpu {

class LeftOperand {
public:
  LeftOperand(KernelBuilder &builder, kernel::MatmulOp op, kernel::TileAttr tile);

  /// Whether `get` copies nothing, so that the tile is the first to read the rows.
  bool isInPlace() const { return inPlace.has_value(); }
  /// A block of at most the matmul's blocking.
  RowBlock get(Range rows, Range steps);

private:
  std::optional<RowBlock> findInPlace();
  void emitPrologue(Range rows, Range steps, const RowBlock &copy);

  KernelBuilder &b;
  kernel::MatmulOp op;
  kernel::TileAttr tile;
  std::optional<RowBlock> inPlace;
};

} // namespace kiln::cpu
