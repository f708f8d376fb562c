// Gives a matmul's rows to the register tile: where they lie, or else in a copy.
#pragma once

#include "compiler/backend/cpu/Staging.h"

namespace kiln::cpu {

class LeftOperand {
public:
  LeftOperand(KernelBuilder &builder, kernel::MatmulOp op, kernel::MicrokernelAttr microkernel);

  /// Whether `get` copies nothing, so that the tile is the first to read the rows.
  bool isInPlace() const { return inPlace.has_value(); }
  /// A block of at most the matmul's blocking.
  RowBlock get(Range rows, Range kBlock);

private:
  std::optional<RowBlock> findInPlace();
  void emitPrologue(Range rows, Range kBlock, const RowBlock &copy);

  KernelBuilder &b;
  kernel::MatmulOp op;
  kernel::MicrokernelAttr microkernel;
  std::optional<RowBlock> inPlace;
};

} // namespace kiln::cpu
