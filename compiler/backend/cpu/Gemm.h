// Multiplies staged operands with the register tiles of kernels/cpu/.
#pragma once

#include "compiler/backend/cpu/Staging.h"

namespace kiln::cpu {

/// A burst of prefetches stalls the core, or is partly dropped. A tile takes one hint at a time,
/// and memory then has the whole call in which to answer.
struct Hints {
  /// The first `columns` of `rows` rows. At most `maxColumns` of a tile's rows may be asked for.
  struct Block {
    Pointer first;
    Expr stride;
    Expr rows;
    Expr columns;
    int64_t maxColumns;
  };

  /// Writes the list into scratch memory.
  static Hints list(KernelBuilder &builder, kernel::MicrokernelAttr microkernel,
                    llvm::ArrayRef<Block> blocks);

  Pointer begin;
  Pointer end;
};

/// Declares the target's tile functions in a module of kernels.
void declareMicrokernels(mlir::ModuleOp code, kernel::TargetAttr target);

/// sums[rows x columns] = lhs[rows x depth] · rhs[depth x columns], or += if `accumulate` is not 0.
/// `sums` may be written to the end of the last panel.
struct Gemm {
  kernel::MicrokernelAttr microkernel;
  RowBlock lhs;
  Panels rhs;
  RowBlock accumulators;
  Expr rows;
  Expr columns;
  Expr k;
  Expr accumulate = 0;
};

void multiply(KernelBuilder &builder, const Gemm &gemm);

/// One of the `count` calls of a tile that cover the rows of a panel's product.
struct MicrokernelCall {
  Range rows;
  Expr number;
  Expr count;
};

void forEachMicrokernelCall(KernelBuilder &builder, kernel::MicrokernelAttr microkernel, Expr rows,
                            llvm::function_ref<void(const MicrokernelCall &)> body);

/// Multiplies the call's rows with the first panel of `rhs`, into the first rows of `sums`.
/// Together the calls fetch as many elements as that panel holds from `upcoming` into L2, and each
/// fetches the blocks that are `wanted`.
void callMicrokernel(KernelBuilder &builder, const Gemm &gemm, const MicrokernelCall &call,
                     std::optional<Pointer> upcoming = std::nullopt,
                     llvm::ArrayRef<Hints::Block> hinted = {});

} // namespace kiln::cpu
