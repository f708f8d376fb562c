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
  /// At most the microkernel's number of rows.
  Expr rows;
  Expr columns;
  /// A static bound on `columns`, which sizes the list of addresses.
  int64_t maxColumns;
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

void multiply(KernelBuilder &builder, const Gemm &gemm);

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
                     std::optional<Pointer> upcoming = std::nullopt,
                     llvm::ArrayRef<PrefetchHint> hints = {});

} // namespace kiln::cpu
