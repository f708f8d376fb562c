// Builds one kernel's function: its arguments, its tasks and its vector loops.
#pragma once

#include "compiler/backend/loops/LoopBuilder.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace kiln::cpu {

using kernel::Expr;
using loops::Lanes;
using loops::Pointer;

/// The function has the signature of runtime/device/cpu/KernelAbi.h.
class KernelBuilder : public loops::LoopBuilder {
public:
  /// Starts a function of the kernel's name at the end of `code`, for a processor that may have an
  /// instruction that rounds to bf16.
  KernelBuilder(plan::KernelOp source, mlir::ModuleOp code, bool roundsBf16);

  kernel::TargetAttr getTarget() const { return target; }
  Expr getThreads() const { return threads; }
  int64_t getScratchBytes() const { return scratchBytes; }

  /// Memory of the calling thread's own, aligned to a cache line.
  Pointer allocate(mlir::Type element, int64_t count);

  /// Shares the tasks 0 to count - 1 among the threads, which claim them one at a time.
  void forEachTask(Expr count, LoopBody task);

  /// Two registers wide, so that two chains of dependent operations overlap. A kernel of `linalg`
  /// ops alone takes one where that spares it a gather.
  int64_t getVectorWidth() const { return vectorWidth; }
  /// Covers the columns with whole vectors, and a masked one if some are left.
  void forEachVector(Expr begin, Expr end, llvm::function_ref<void(const Lanes &)> step);
  /// Covers the columns from zero likewise. Each lane carries a partial result, which starts at
  /// `neutral`, through `step`; the lanes are combined at the end.
  Expr reduce(Expr end, mlir::vector::CombiningKind kind, double neutral,
              llvm::function_ref<Expr(const Lanes &, Expr partial)> step);

  /// The tensors in memory that have this shape, and that `linalg` ops read or the kernel yields.
  llvm::SmallVector<mlir::Value> getTensorsShaped(mlir::RankedTensorType type) const;
  /// Asks the cache of this level, 1 or 2, for a line. The address need not be valid.
  void prefetch(Pointer pointer, unsigned level);
  /// Asks for each cache line of `count` elements.
  void prefetchRow(Pointer row, int64_t count, unsigned level);

private:
  kernel::TargetAttr target;
  mlir::func::FuncOp function;
  Expr threads = 1;
  int64_t vectorWidth;
  int64_t scratchBytes = 0;
};

} // namespace kiln::cpu
