// A stage is one launch on a GPU. A plan kernel that needs a grid-wide barrier becomes several.
#pragma once

#include "dialects/plan/Plan.h"
#include "runtime/pef/Program.h"

namespace kiln::cuda {

/// One dimension of a grid: a block for every `divisor` work items. There are `multiplier` items
/// for each row of `rows`, padding included, or `multiplier` in all if `rows` is null.
struct Blocks {
  graph::RowsAttr rows;
  int64_t multiplier = 1;
  int64_t divisor = 1;

  static Blocks exactly(int64_t count) { return {nullptr, count}; }
  /// Enough blocks for `items` work items at each index of a tensor's first `rank` dimensions.
  static Blocks covering(mlir::Type tensor, int64_t rank, int64_t items, int64_t itemsPerBlock);
};

using Grid = llvm::SmallVector<Blocks, 3>;

struct Stage {
  pef::KernelT kernel;
  Grid grid;
  /// If this is not zero, the launch has one more argument: memory that the stages share.
  int64_t workspaceBytes = 0;
  /// For a library call, the indices of its operands among the plan launch's arguments.
  llvm::SmallVector<unsigned> operands;
};

/// The stages of one plan kernel, and the row spaces whose counts end its arguments.
struct StagedKernel {
  std::vector<Stage> stages;
  llvm::SmallVector<graph::RowsAttr> spaces;
};

/// Replaces each kernel of `program`, and each of its launches, with those of its stages.
void expandStages(pef::ProgramT &program, llvm::ArrayRef<StagedKernel> kernels);

} // namespace kiln::cuda
