// Elementwise ops and row reductions, with one group of threads for each row.
#include "compiler/backend/cuda/Emitters.h"
#include "compiler/backend/cuda/RowGroup.h"

using namespace mlir;

namespace kiln::cuda {

/// Without reductions, a thread takes two vectors of a wide row, so that two loads are in flight.
/// With them it takes one where it can, which keeps its registers few, and the row takes whole
/// warps of one block. A body without a row space may be a member of a batch, whose blocks all have
/// one size, so its rows take a warp or all of that block.
static int64_t getThreadsPerRow(const RowWork &work) {
  if (work.rounds.empty())
    return work.vectors >= 2L * warpLanes && work.vectors % 2 == 0 && graph::getRows(work.loops)
               ? work.vectors / 2
               : work.vectors;
  if (graph::getRows(work.loops))
    return std::min<int64_t>(llvm::alignTo(work.vectors, warpLanes), blockThreads);
  return work.columns <= warpLanes * RowGroup::maxHeldElements ? warpLanes : blockThreads;
}

int64_t getRowBlockThreads(Block &body) {
  RowWork work(body);
  int64_t threads = getThreadsPerRow(work);
  return !work.rounds.empty() && threads > warpLanes ? threads : blockThreads;
}

Blocks getRowBlocks(Block &body) {
  RowWork work(body);
  return Blocks::covering(work.loops, work.rowRank, getThreadsPerRow(work),
                          getRowBlockThreads(body));
}

void emitRows(KernelBuilder &b) {
  RowWork work(b.getBody());
  Expr realRows = 1, paddedRows = 1;
  for (int64_t dimension = 0; dimension < work.rowRank; ++dimension) {
    realRows = realRows * b.getSize(work.loops, dimension);
    paddedRows = paddedRows * b.getPaddedSize(work.loops, dimension);
  }
  int64_t threads = getThreadsPerRow(work);
  Expr thread = b.getBlock() * b.getBlockThreads() + b.getThread();
  Expr row = thread / threads;
  auto computeRow = [&](Expr condition, void (RowGroup::*prepare)()) {
    b.when(condition, [&] {
      RowGroup group(b, work, row, thread % threads, threads);
      (group.*prepare)();
      group.store();
    });
  };
  computeRow(row < realRows, &RowGroup::reduce);
  if (!realRows.known())
    computeRow((realRows < row + 1) & (row < paddedRows), &RowGroup::clear);
}

} // namespace kiln::cuda
