// Supplies the left operand of a matmul to the microkernel: in place if possible, and otherwise as
// a copy in scratch memory.
#pragma once

#include "compiler/backend/cpu/Gemm.h"

namespace kiln::cpu {

class LeftOperand {
public:
  LeftOperand(KernelBuilder &builder, kernel::MatmulOp op, kernel::MicrokernelAttr microkernel);

  /// Whether `get` copies nothing. The microkernel is then the first to read the rows, so they need
  /// prefetching.
  bool isInPlace() const { return inPlace.has_value(); }
  /// Returns a block of the operand, which must be no larger than the matmul's blocking.
  RowBlock get(Range rows, Range kBlock);
  /// A block of a transposed operand is a short piece of many rows, which its copy would wait for.
  /// Returns a hint for one of `parts` equal parts of it.
  PrefetchHint hintTransposed(Range rows, Range kBlock, Expr part, Expr parts) const;

private:
  std::optional<RowBlock> findInPlace();
  void emitPrologue(Range rows, Range kBlock, const RowBlock &copy);

  KernelBuilder &b;
  kernel::MatmulOp op;
  kernel::MicrokernelAttr microkernel;
  std::optional<RowBlock> inPlace;
};

} // namespace kiln::cpu
