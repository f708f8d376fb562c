// Builds one kernel's function: its arguments, its tasks and its vector loops.
#pragma once

#include "compiler/backend/loops/LoopBuilder.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace kiln::cpu {

using graph::Expr;
using loops::Lanes;
using loops::Pointer;

/// A sum or a maximum.
struct Reduction {
  bool isSum = true;
  double neutral = 0;
};

/// The function has the signature of runtime/device/cpu/KernelAbi.h.
class KernelBuilder : public loops::LoopBuilder {
public:
  /// Starts a function with the kernel's name at the end of `code`. `hasBf16Rounding` says whether
  /// the CPU has an instruction that rounds to bf16.
  KernelBuilder(plan::KernelOp source, mlir::ModuleOp code, bool hasBf16Rounding);

  kernel::TargetAttr getTarget() const { return target; }
  Expr getThreads() const { return threads; }
  int64_t getScratchBytes() const { return scratchBytes; }

  /// Reserves scratch memory that is private to the thread and aligned to a cache line.
  Pointer allocate(mlir::Type element, int64_t count);

  /// Distributes the tasks 0 to count - 1 over the threads, which claim them one at a time.
  void forEachTask(Expr count, LoopBody task);

  /// The vectors are two registers wide, so that two dependency chains overlap. A kernel of only
  /// `linalg` ops uses one register if that avoids a gather.
  int64_t getVectorWidth() const { return vectorWidth; }
  /// Loops over the columns in whole vectors, followed by a masked vector for any remainder.
  void forEachVector(Expr begin, Expr end, llvm::function_ref<void(const Lanes &)> step);
  /// Reduces the columns from 0 to `end`. Each lane carries its partial result through `step`, and
  /// the lanes are combined at the end.
  Expr reduce(Expr end, Reduction reduction,
              llvm::function_ref<Expr(const Lanes &, Expr partial)> step);
  /// Several reductions in one loop.
  using Steps = llvm::function_ref<llvm::SmallVector<Expr>(const Lanes &, llvm::ArrayRef<Expr>)>;
  llvm::SmallVector<Expr> reduceAll(Expr end, llvm::ArrayRef<Reduction> reductions, Steps steps);
  /// Sums terms that take a long chain of operations. It computes two vectors of them at a time,
  /// but adds them in the same order as `reduce`.
  Expr sumSlowTerms(Expr end, llvm::function_ref<Expr(const Lanes &)> getTerms);

  /// Returns the operands of this shape that `linalg` ops read or that the kernel yields.
  llvm::SmallVector<mlir::Value> getTensorsShaped(mlir::RankedTensorType type) const;
  /// Prefetches one line into the cache of this level, 1 or 2. The address need not be valid.
  void prefetch(Pointer pointer, unsigned level);
  /// Prefetches every cache line of `count` elements.
  void prefetchRow(Pointer row, int64_t count, unsigned level);

private:
  /// Continues reductions from the column `begin`.
  llvm::SmallVector<Expr> finishReducing(Expr begin, Expr end, llvm::ArrayRef<Reduction> reductions,
                                         llvm::SmallVector<Expr> partials, Steps steps);

  kernel::TargetAttr target;
  mlir::func::FuncOp function;
  Expr threads = 1;
  int64_t vectorWidth;
  int64_t scratchBytes = 0;
};

} // namespace kiln::cpu
