// Builds one kernel's function: its arguments, its loops and its accesses to memory.
#pragma once

#include "dialects/kernel/Expr.h"
#include "dialects/plan/Plan.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace kiln::cpu {

using kernel::Expr;

/// An address, and the type of the elements there.
struct Pointer {
  Expr address;
  mlir::Type element;

  Pointer operator+(Expr elements) const;
  int64_t getElementBytes() const { return element.getIntOrFloatBitWidth() / 8; }
};

/// The consecutive columns that one vector holds.
struct Lanes {
  Expr first;
  int64_t width;
  /// first, first + 1, ... as a vector.
  Expr columns;
  /// Which lanes exist, where the vector passes the end of a row.
  std::optional<Expr> mask;
};

/// The function has the signature of runtime/device/KernelAbi.h. In registers every float is fp32:
/// loads widen, and stores take values that are already rounded to the stored type.
class KernelBuilder : public mlir::ImplicitLocOpBuilder {
public:
  /// Starts a function of the kernel's name at the end of `code`.
  KernelBuilder(plan::KernelOp source, mlir::ModuleOp code);

  kernel::TargetAttr getTarget() const { return target; }
  mlir::Block &getBody() const { return body; }
  Expr getThreads() const { return threads; }
  int64_t getScratchBytes() const { return scratchBytes; }

  /// The memory of a tensor that is an argument of the body or is yielded by it.
  Pointer getData(mlir::Value tensor) const { return buffers.at(tensor); }
  /// The value of a scalar argument of the body.
  Expr getScalar(mlir::Value argument) const { return scalars.at(argument); }
  Expr getSize(mlir::Type tensor, int64_t dimension) const;
  /// Memory of the calling thread's own, aligned to a cache line.
  Pointer allocate(mlir::Type element, int64_t count);

  using LoopBody = llvm::function_ref<void(Expr)>;
  /// Shares the tasks 0 to count - 1 among the threads, which claim them one at a time.
  void forEachTask(Expr count, LoopBody task);
  void loop(Expr begin, Expr end, Expr step, LoopBody iteration);
  void when(Expr condition, llvm::function_ref<void()> then);
  using Alternative = llvm::function_ref<llvm::SmallVector<Expr>()>;
  llvm::SmallVector<Expr> choose(Expr condition, Alternative then, Alternative otherwise);

  /// Two registers wide, so that two chains of dependent operations overlap.
  int64_t getVectorWidth() const { return 2 * target.getLanes(); }
  Lanes getLanes(Expr first, int64_t width);
  /// Covers the columns with whole vectors, and a masked one if some are left.
  void forEachVector(Expr begin, Expr end, llvm::function_ref<void(const Lanes &)> step);
  /// Covers the columns from zero likewise. Each lane carries a partial result, which starts at
  /// `neutral`, through `step`; the lanes are combined at the end.
  Expr reduce(Expr end, mlir::vector::CombiningKind kind, double neutral,
              llvm::function_ref<Expr(const Lanes &, Expr partial)> step);
  /// A loop that carries one value.
  Expr fold(Expr begin, Expr end, Expr step, Expr start,
            llvm::function_ref<Expr(Expr index, Expr carried)> iteration);
  Expr splat(double value, int64_t width);

  Expr load(Pointer pointer);
  /// The lanes of the row that starts at `row`, with zeros in masked lanes.
  Expr load(Pointer row, const Lanes &lanes);
  /// The elements at a vector of offsets.
  Expr gather(Pointer base, Expr offsets, const Lanes &lanes);
  void store(Pointer pointer, Expr value);
  void store(Pointer row, const Lanes &lanes, Expr value);
  /// Asks the cache of this level, 1 or 2, for a line. The address need not be valid.
  void prefetch(Pointer pointer, unsigned level);
  /// Rounds fp32 values to the nearest that `element` can hold, ties to even.
  Expr round(Expr value, mlir::Type element);

  mlir::Value toIndex(Expr value) { return value.materialize(*this, getIndexType()); }

private:
  mlir::Type getStoredType(mlir::Type element);
  Expr fromStored(mlir::Value stored, mlir::Type element);
  mlir::Value toStored(Expr value, mlir::Type element, std::optional<int64_t> width);

  kernel::TargetAttr target;
  mlir::Block &body;
  mlir::func::FuncOp function;
  Expr threads = 1;
  int64_t scratchBytes = 0;
  llvm::DenseMap<mlir::Value, Pointer> buffers;
  llvm::DenseMap<mlir::Value, Expr> scalars;
  llvm::DenseMap<graph::RowsAttr, Expr> rowCounts;
};

} // namespace kiln::cpu
