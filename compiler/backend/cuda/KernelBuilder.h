// Builds the `gpu` function of one stage: its arguments, its thread indices and its shared memory.
#pragma once

#include "compiler/backend/cuda/Stage.h"
#include "compiler/backend/loops/LoopBuilder.h"
#include "kernels/cuda/Shapes.h"

namespace kiln::cuda {

using graph::Expr;
using loops::Lanes;
using loops::Pointer;

/// The threads in a block of generated code.
constexpr int64_t blockThreads = 256;

/// Returns the widest vector, for the body's narrowest type, that keeps rows of this many columns
/// aligned.
int64_t getVectorWidth(mlir::Block &body, int64_t columns);

/// One thread's part of a sum or a maximum.
struct Partial {
  Expr value;
  bool isSum;
};

/// A vector that a thread takes of a row. Past the end of the row it repeats the last vector, and
/// `exists` is false.
struct OwnVector {
  Lanes lanes;
  Expr exists;
};

/// Creates the `gpu.module` that the functions go into, and returns its body.
mlir::Block &createDeviceModule(mlir::ModuleOp code);

/// The function takes its arguments as docs/artifact.md describes. Row counts are rounded up to a
/// bucket, and the function must write zeros into these padding rows of its results.
class KernelBuilder : public loops::LoopBuilder {
public:
  /// `stage` has the function's name and threads, and receives the rest of its description.
  KernelBuilder(plan::KernelOp source, mlir::Block &device, Stage &stage);
  ~KernelBuilder();

  /// Limits the registers, so that a multiprocessor holds this many blocks.
  void setResidentBlocks(int64_t count);

  Expr getThread();
  Expr getBlock(unsigned dimension = 0);
  int64_t getBlockThreads() const { return stage.kernel.threads; }
  /// The vectors of a row that fall to `thread`, if `threads` threads take them in turn.
  llvm::SmallVector<OwnVector> getOwnVectors(int64_t columns, Expr thread, int64_t threads);
  /// Returns a dimension's size including its padding rows.
  Expr getPaddedSize(mlir::Type tensor, int64_t dimension) const;
  int64_t getVectorWidth(int64_t columns) const { return cuda::getVectorWidth(*body, columns); }

  /// Shared memory. All calls return the same address.
  Pointer getShared(mlir::Type element, int64_t count);
  /// Reserves part of the workspace. Stages that make the same calls get the same addresses.
  Pointer allocate(mlir::Type element, int64_t count);

  void barrier();
  /// Completes each reduction over the threads of a warp or a block. All of them must call it.
  llvm::SmallVector<Expr> combineThreads(llvm::ArrayRef<Partial> partials, int64_t threads);
  /// Uses the whole grid to write zeros into the padding rows of a result.
  void clearPadding(mlir::Value tensor);

  /// Switches to the body of a batch's `member`, with `block` as the block index.
  /// `getArgumentIndex` maps each of the member's operands to its index among the launch's
  /// arguments.
  void enter(mlir::Block &member, Expr block, llvm::function_ref<Expr(int64_t)> getArgumentIndex);

  /// The body of the `gpu.module`.
  mlir::Block &getDevice() const { return device; }
  mlir::Block &getEntryBlock() { return function.front(); }
  llvm::StringRef getName() const { return stage.kernel.name; }

private:
  mlir::Value takeArgument(bool isAddress);
  mlir::Value loadArgument(Expr index, bool isAddress);
  void bindOperands(llvm::function_ref<mlir::Value(int64_t index, bool isAddress)> getArgument);

  mlir::Block &device;
  Stage &stage;
  mlir::FunctionOpInterface function;
  int64_t takenArguments = 0;
  mlir::Value workspace;
  std::optional<Expr> memberBlock;
  llvm::DenseMap<graph::RowsAttr, Expr> paddedCounts;
};

} // namespace kiln::cuda
