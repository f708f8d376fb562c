// Column reductions. One block for each band of columns would leave most of a GPU idle, so a first
// stage sums chunks of rows and a second stage adds the partial sums. The order is fixed.
#include "compiler/backend/cuda/Emitters.h"
#include "compiler/backend/loops/Evaluator.h"
#include "dialects/kernel/GenericAnalysis.h"

using namespace mlir;

namespace kiln::cuda {
namespace {

constexpr int64_t chunkRows = 128;
constexpr int64_t blockWarps = blockThreads / warpLanes;

/// The band of columns that a block reduces, with one vector for each lane. The rows are
/// distributed over the block's warps round-robin.
class ColumnBand {
public:
  ColumnBand(KernelBuilder &builder, RankedTensorType loops)
      : b(builder), columns(loops.getDimSize(1)), width(b.getVectorWidth(columns)),
        lane(b.getThread() % warpLanes), warp(b.getThread() / warpLanes),
        vector(b.getBlock() * warpLanes + lane), lanes(b.getLanes(vector * width, width)),
        chunkSums(
            b.allocate(b.getF32Type(),
                       llvm::divideCeil(graph::getBoundShape(loops)[0], chunkRows) * columns)) {}

  Blocks getBlocks() const { return Blocks::exactly(llvm::divideCeil(columns, warpLanes * width)); }
  const Lanes &getLanes() const { return lanes; }
  Pointer getChunkSum(Expr chunk) const { return chunkSums + chunk * columns; }

  /// Sums over the rows with `advance`, and calls `finish` with the total in the first warp.
  void sum(Expr begin, Expr end, function_ref<Expr(Expr row, Expr partial)> advance,
           function_ref<void(Expr)> finish) {
    Expr exists = vector < columns / width;
    Expr total =
        b.fold(begin + warp, select(exists, end, 0), blockWarps, b.splat(0, width), advance);
    Pointer shared = b.getShared(b.getF32Type(), blockThreads * width);
    auto getSlot = [&](Expr owner) {
      return b.getLanes((owner * warpLanes + lane) * width, width);
    };
    b.store(shared, getSlot(warp), total);
    b.barrier();
    b.when(exists & equal(warp, 0), [&] {
      for (int64_t other = 1; other < blockWarps; ++other)
        total = total + b.load(shared, getSlot(other));
      finish(total);
    });
  }

private:
  KernelBuilder &b;
  int64_t columns;
  int64_t width;
  Expr lane, warp, vector;
  Lanes lanes;
  Pointer chunkSums;
};

} // namespace

void emitColumns(StageList &stages, linalg::GenericOp root) {
  RankedTensorType loops = kernel::getLoopType(root);
  stages.add("_chunks", blockThreads, [&](KernelBuilder &b) {
    ColumnBand band(b, loops);
    Expr first = b.getBlock(1) * chunkRows;
    band.sum(
        first, min(first + chunkRows, b.getSize(loops, 0)),
        [&](Expr row, Expr partial) {
          return loops::Evaluator(b, {row}).at(band.getLanes()).advance(root, partial);
        },
        [&](Expr sum) { b.store(band.getChunkSum(b.getBlock(1)), band.getLanes(), sum); });
    return Grid{band.getBlocks(), Blocks::covering(loops, 1, 1, chunkRows)};
  });

  stages.add("_total", blockThreads, [&](KernelBuilder &b) {
    ColumnBand band(b, loops);
    band.sum(
        0, ceilDiv(b.getSize(loops, 0), chunkRows),
        [&](Expr chunk, Expr partial) {
          return partial + b.load(band.getChunkSum(chunk), band.getLanes());
        },
        [&](Expr sum) {
          loops::Evaluator evaluator = loops::Evaluator(b, {}).at(band.getLanes());
          evaluator.define(root.getResult(0), sum);
          evaluator.store(b.getBody().getTerminator()->getOperands());
        });
    return Grid{band.getBlocks()};
  });
}

} // namespace kiln::cuda
