// How threads compute the rows of a body of `linalg.generic` ops. A group of adjacent threads
// shares a row and takes adjacent vectors of it, so every access is coalesced.
#pragma once

#include "compiler/backend/cuda/KernelBuilder.h"
#include "compiler/backend/loops/Evaluator.h"

#include <map>

namespace kiln::cuda {

/// A body's ops and results, sorted by when they are computed.
struct RowWork {
  explicit RowWork(mlir::Block &body);

  using Ops = llvm::SmallVector<mlir::linalg::GenericOp>;

  mlir::RankedTensorType loops;
  int64_t rowRank;
  /// The row reductions. Those of one round do not depend on each other.
  llvm::SmallVector<Ops> rounds;
  /// The results that have rows, by their number of columns. One value for each row has key 0.
  llvm::MapVector<int64_t, llvm::SmallVector<mlir::Value>> results;
  /// The column reductions, which all have one width, and the results that follow from them.
  Ops columnSums;
  llvm::SmallVector<mlir::Value> columnResults;
  /// The elements and the vectors of the widest row.
  int64_t columns = 1, vectors;
};

/// One thread's part in computing a row.
class RowGroup {
public:
  /// An `OwnVector` that a thread keeps in registers.
  struct Held {
    loops::Evaluator values;
    Expr exists;
  };

  /// The most that a thread keeps of a row in registers from one pass over it to the next. A norm's
  /// gradient keeps three such tensors, which takes half of the registers.
  static constexpr int64_t maxHeldElements = 32, maxHeldVectors = 8;

  /// If the work has row reductions, `threads` is a warp or the whole block.
  RowGroup(KernelBuilder &builder, const RowWork &work, Expr row, Expr threadInGroup,
           int64_t threads);

  /// Computes the row reductions.
  void reduce();
  /// Makes this a padding row, whose results are zero.
  void clear();
  /// This thread's vectors of a row that has this many columns.
  std::vector<Held> &hold(int64_t columns);
  void store();

private:
  bool isHeld(int64_t columns) const;
  Expr reduceOwnVectors(mlir::linalg::GenericOp op);
  void define(mlir::Value tensor, Expr value);

  KernelBuilder &b;
  const RowWork &work;
  loops::Evaluator row;
  Expr threadInGroup;
  int64_t threads;
  std::map<int64_t, std::vector<Held>> held;
};

} // namespace kiln::cuda
