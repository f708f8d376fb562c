// Multiplies packed operands by calling the microkernels of kernels/cpu/.
#pragma once

#include "compiler/backend/cpu/Staging.h"

namespace kiln::cpu {

/// Memory for a microkernel to prefetch while it multiplies: the first `columns` elements of `rows`
/// rows. A burst of prefetches between two calls would stall the core or be partly dropped. The
/// microkernel instead issues one hint at a time, spread over the whole call.
struct PrefetchHint {
  Pointer first;
  Expr stride;
  Expr rows;
  Expr columns;
  /// Static bounds on `rows` and `columns`, which size the list of addresses.
  int64_t maxRows, maxColumns;
};

/// The addresses that cover some hints, in scratch memory.
struct HintList {
  Pointer first;
  Expr count;

  static HintList of(KernelBuilder &builder, llvm::ArrayRef<PrefetchHint> hints);
};

/// Declares the target's microkernels in a module of generated code.
void declareMicrokernels(mlir::ModuleOp code, kernel::TargetAttr target);

/// accumulators[rows x columns] = lhs[rows x k] · rhs[k x columns], or += if `accumulate` is not 0.
/// The accumulators may be written up to the end of the last panel.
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

/// The microkernel calls share the hints evenly.
void multiply(KernelBuilder &builder, const Gemm &gemm, llvm::ArrayRef<PrefetchHint> hints = {});

/// For matrices so small that packing them and calling a microkernel would take longer than the
/// arithmetic. It builds the register tiles in the kernel itself, reads `lhs` where it is, and adds
/// in the same order as the fp32 microkernels. `store` may get a row of results twice.
void multiplySmall(KernelBuilder &builder, const Matrix &lhs, Expr columns,
                   llvm::function_ref<Expr(Expr k, Expr column)> loadRhs,
                   llvm::function_ref<void(Expr row, Expr column, Expr results)> store);

/// One of the `count` microkernel calls that together cover all rows for one panel.
struct MicrokernelCall {
  Range rows;
  Expr number;
  Expr count;
};

void forEachMicrokernelCall(KernelBuilder &builder, kernel::MicrokernelAttr microkernel, Expr rows,
                            llvm::function_ref<void(const MicrokernelCall &)> body);

/// Multiplies the call's rows with the first panel of `gemm.rhs`, into the first rows of
/// `gemm.accumulators`. Together, the calls for a panel prefetch one panel's worth of elements from
/// `upcoming` into L2. Each call also prefetches its `hints`.
void callMicrokernel(KernelBuilder &builder, const Gemm &gemm, const MicrokernelCall &call,
                     const HintList &hints, std::optional<Pointer> upcoming = std::nullopt);

} // namespace kiln::cpu
