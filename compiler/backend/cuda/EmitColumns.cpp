// Bodies with column reductions, in two stages. In the first, a block computes a chunk of rows one
// after another, and each thread sums its own columns of them in registers. The second stage adds
// the chunks' sums. The order is fixed, and depends on neither the GPU nor the bucket.
#include "compiler/backend/cuda/Emitters.h"
#include "compiler/backend/cuda/RowGroup.h"
#include "dialects/kernel/GenericAnalysis.h"

#include <numeric>

using namespace mlir;

namespace kiln::cuda {
namespace {

/// Longer chunks write fewer partial sums, and shorter ones give more blocks. A row with reductions
/// takes only one block, so its chunks are shorter.
constexpr int64_t plainChunkRows = 16, reducedChunkRows = 8;
/// The first stage's blocks. With more threads, a norm's gradient would run out of registers.
constexpr int64_t bandThreads = 128, maxRowThreads = 512;
/// The second stage's blocks, and the vectors in their bands, which make two whole memory sectors.
constexpr int64_t totalThreads = 512, bandVectors = 4;

using Sums = SmallVector<Expr>;

class ColumnSums {
public:
  explicit ColumnSums(Block &body)
      : work(body), columns(kernel::getLoopType(work.columnSums[0]).getDimSize(1)),
        chunkRows(work.rounds.empty() ? plainChunkRows : reducedChunkRows),
        maxChunks(llvm::divideCeil(graph::getBoundShape(work.loops)[0], chunkRows)) {}

  /// A row with reductions needs all its threads in one block. Any other is cut into bands.
  int64_t getChunkThreads() const {
    return std::min<int64_t>(llvm::alignTo(work.vectors, warpLanes),
                             work.rounds.empty() ? bandThreads : maxRowThreads);
  }

  Grid sumChunks(KernelBuilder &b) const {
    Pointer partials = allocate(b);
    int64_t bands = work.rounds.empty() ? llvm::divideCeil(work.vectors, b.getBlockThreads()) : 1;
    int64_t threads = bands * b.getBlockThreads(), width = b.getVectorWidth(columns);
    Expr thread = b.getBlock(1) * b.getBlockThreads() + b.getThread();
    Expr chunk = b.getBlock(), first = chunk * chunkRows, rows = b.getSize(work.loops, 0);
    auto vectors = b.getOwnVectors(columns, thread, threads);

    auto addRow = [&](Expr row, ArrayRef<Expr> earlier) {
      RowGroup group(b, work, row, thread, threads);
      group.reduce();
      Sums sums;
      for (linalg::GenericOp op : work.columnSums)
        for (RowGroup::Held &part : group.hold(columns))
          sums.push_back(part.values.advance(op, earlier[sums.size()]));
      group.store();
      return sums;
    };
    Sums zeros(work.columnSums.size() * vectors.size(), b.splat(0, width));
    Sums sums = b.foldAll(first, min(first + chunkRows, rows), 1, zeros, addRow);
    for (auto [index, sum] : llvm::enumerate(sums)) {
      const auto &[lanes, exists] = vectors[index % vectors.size()];
      b.when(exists,
             [&] { b.store(getPartial(partials, index / vectors.size(), chunk), lanes, sum); });
    }

    Expr end = min(first + chunkRows, b.getPaddedSize(work.loops, 0));
    b.loop(max(first, rows), end, 1, [&](Expr row) {
      RowGroup group(b, work, row, thread, threads);
      group.clear();
      group.store();
    });
    return {Blocks::covering(work.loops, 1, 1, chunkRows), Blocks::exactly(bands)};
  }

  /// A block takes a narrow band of columns, so that many blocks have work. The threads that have
  /// the same vector of that band take the chunks in turn.
  Grid addChunks(KernelBuilder &b) const {
    Pointer partials = allocate(b);
    int64_t width = std::gcd(columns, 4), turns = b.getBlockThreads() / bandVectors;
    Expr vector = b.getBlock() * bandVectors + b.getThread() % bandVectors;
    Expr exists = vector < columns / width;
    Lanes lanes = b.getLanes(vector * width, width);

    auto addChunk = [&](Expr chunk, ArrayRef<Expr> earlier) {
      Sums sums;
      for (auto [index, sum] : llvm::enumerate(earlier))
        sums.push_back(sum + b.load(getPartial(partials, index, chunk), lanes));
      return sums;
    };
    Expr chunks = select(exists, ceilDiv(b.getSize(work.loops, 0), chunkRows), 0);
    Sums sums = b.foldAll(b.getThread() / bandVectors, chunks, turns,
                          Sums(work.columnSums.size(), b.splat(0, width)), addChunk);

    // Two steps through shared memory keep each serial sum short.
    Pointer shared = b.getShared(b.getF32Type(), sums.size() * b.getBlockThreads() * width);
    auto getSlot = [&](int64_t sum, Expr thread) {
      return b.getLanes((thread + sum * b.getBlockThreads()) * width, width);
    };
    auto addThreads = [&](int64_t stride, int64_t count) {
      Sums totals;
      for (int64_t sum = 0; sum < std::ssize(sums); ++sum) {
        totals.push_back(b.load(shared, getSlot(sum, b.getThread())));
        for (int64_t other = 1; other < count; ++other)
          totals.back() =
              totals.back() + b.load(shared, getSlot(sum, b.getThread() + other * stride));
      }
      return totals;
    };
    auto share = [&](ArrayRef<Expr> values) {
      for (auto [sum, value] : llvm::enumerate(values))
        b.store(shared, getSlot(sum, b.getThread()), value);
    };
    share(sums);
    b.barrier();
    b.when(b.getThread() < warpLanes,
           [&] { share(addThreads(warpLanes, b.getBlockThreads() / warpLanes)); });
    b.barrier();
    b.when(exists & (b.getThread() < bandVectors), [&] {
      loops::Evaluator evaluator = loops::Evaluator(b, {}).at(lanes);
      for (auto [op, total] :
           llvm::zip_equal(work.columnSums, addThreads(bandVectors, warpLanes / bandVectors)))
        evaluator.define(op->getResult(0), total);
      evaluator.store(work.columnResults);
    });
    return {Blocks::exactly(llvm::divideCeil(columns, bandVectors * width))};
  }

private:
  Pointer allocate(KernelBuilder &b) const {
    return b.allocate(b.getF32Type(), work.columnSums.size() * maxChunks * columns);
  }

  Pointer getPartial(Pointer partials, int64_t sum, Expr chunk) const {
    return partials + (chunk + sum * maxChunks) * columns;
  }

  RowWork work;
  int64_t columns, chunkRows, maxChunks;
};

} // namespace

void emitColumns(StageList &stages, Block &body) {
  ColumnSums sums(body);
  stages.add("_chunks", sums.getChunkThreads(),
             [&](KernelBuilder &b) { return sums.sumChunks(b); });
  stages.add("_total", totalThreads, [&](KernelBuilder &b) { return sums.addChunks(b); });
}

} // namespace kiln::cuda
