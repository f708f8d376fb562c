// Elementwise ops and row reductions. A group of adjacent threads shares a row and takes adjacent
// vectors of it, so every access is coalesced.
#include "compiler/backend/cuda/Emitters.h"
#include "compiler/backend/loops/Evaluator.h"
#include "dialects/kernel/GenericAnalysis.h"

#include <map>

using namespace mlir;

namespace kiln::cuda {
namespace {

using loops::Evaluator;

/// The most that a thread keeps of a row in registers from one pass over it to the next. A norm's
/// gradient keeps three such tensors, which takes half of the registers.
constexpr int64_t maxHeldElements = 32, maxHeldVectors = 8;

/// A body's results, grouped by their number of columns. Results with one value per row have key 0.
using ResultsByWidth = llvm::MapVector<int64_t, SmallVector<Value>>;

class RowGroup {
public:
  RowGroup(KernelBuilder &builder, ArrayRef<Expr> indices, Expr threadInGroup, int64_t threads)
      : b(builder), row(builder, indices), threadInGroup(threadInGroup), threads(threads) {}

  void reduce(linalg::GenericOp op) {
    RankedTensorType loops = kernel::getLoopType(op);
    int64_t columns = loops.getShape().back(), width = b.getVectorWidth(columns);
    Expr partial = b.splat(loops::getNeutral(op), width);
    if (isHeld(columns)) {
      for (Held &part : hold(columns))
        partial = select(part.exists, part.values.advance(op, partial), partial);
    } else {
      Expr vectors = b.getSize(loops, loops.getRank() - 1) / width;
      partial = b.fold(threadInGroup, vectors, threads, partial, [&](Expr vector, Expr partial) {
        return row.at(b.getLanes(vector * width, width)).advance(op, partial);
      });
    }
    bool isSum = loops::isSum(op);
    Expr total = b.combineThreads(b.combineLanes(partial, isSum), isSum, threads);
    define(op.getResult(0), total);
  }

  void define(Value tensor, Expr value) {
    row.define(tensor, value);
    for (std::vector<Held> &parts : llvm::make_second_range(held))
      for (Held &part : parts)
        part.values.define(tensor, value);
  }

  /// Values computed inside a branch do not dominate the code after it, so each branch works on a
  /// copy of the evaluator.
  void store(const ResultsByWidth &results) {
    for (const auto &[columns, tensors] : results) {
      int64_t width = b.getVectorWidth(columns);
      if (columns == 0) {
        b.when(equal(threadInGroup, 0), [&] { Evaluator(row).store(tensors); });
      } else if (isHeld(columns)) {
        for (Held &part : hold(columns))
          b.when(part.exists, [&] { Evaluator(part.values).store(tensors); });
      } else {
        b.loop(threadInGroup, columns / width, threads,
               [&](Expr vector) { row.at(b.getLanes(vector * width, width)).store(tensors); });
      }
    }
  }

private:
  /// A vector that a thread keeps in registers. Past the end of the row it repeats the last vector,
  /// and `exists` is false.
  struct Held {
    Evaluator values;
    Expr exists;
  };

  bool isHeld(int64_t columns) const {
    return ShapedType::isStatic(columns) && columns <= threads * maxHeldElements &&
           columns / b.getVectorWidth(columns) <= threads * maxHeldVectors;
  }

  std::vector<Held> &hold(int64_t columns) {
    auto [entry, isNew] = held.try_emplace(columns);
    int64_t width = b.getVectorWidth(columns), vectors = columns / width;
    for (int64_t first = 0; isNew && first < vectors; first += threads) {
      Expr vector = threadInGroup + first;
      Expr exists = first + threads <= vectors ? Expr(true) : vector < vectors;
      Lanes lanes = b.getLanes(select(exists, vector, vectors - 1) * width, width);
      entry->second.push_back({row.at(lanes), exists});
    }
    return entry->second;
  }

  KernelBuilder &b;
  Evaluator row;
  Expr threadInGroup;
  int64_t threads;
  std::map<int64_t, std::vector<Held>> held;
};

/// How a body's rows are distributed over the threads.
struct RowLayout {
  explicit RowLayout(Block &body) {
    auto root = cast<linalg::GenericOp>(kernel::getRoot(body));
    loops = kernel::getLoopType(root);
    rowRank = kernel::getRowRank(root);
    int64_t widest = 1;
    for (Value result : body.getTerminator()->getOperands()) {
      ArrayRef<int64_t> shape = cast<RankedTensorType>(result.getType()).getShape();
      int64_t columns = std::ssize(shape) == rowRank ? 0 : shape.back();
      results[columns].push_back(result);
      widest = std::max(widest, columns);
    }
    for (auto op : body.getOps<linalg::GenericOp>()) {
      if (kernel::getIterationKind(op) != kernel::IterationKind::RowReduction)
        continue;
      reductions.push_back(op);
      widest = std::max(widest, graph::getBoundShape(kernel::getLoopType(op)).back());
    }
    if (reductions.empty())
      threads = widest / getVectorWidth(body, widest);
    else
      threads = widest <= warpLanes * maxHeldElements ? warpLanes : blockThreads;
  }

  RankedTensorType loops;
  int64_t rowRank;
  SmallVector<linalg::GenericOp> reductions;
  ResultsByWidth results;
  /// The threads that share a row. Without a reduction, each takes one vector. With one, a row gets
  /// a warp, or a whole block if it is too wide for a warp's registers.
  int64_t threads;
};

} // namespace

Blocks getRowBlocks(Block &body) {
  RowLayout layout(body);
  return Blocks::covering(layout.loops, layout.rowRank, layout.threads, blockThreads);
}

void emitRows(KernelBuilder &b) {
  const auto [loops, rowRank, reductions, results, threads] = RowLayout(b.getBody());
  Expr realRows = 1, paddedRows = 1;
  for (int64_t dimension = 0; dimension < rowRank; ++dimension) {
    realRows = realRows * b.getSize(loops, dimension);
    paddedRows = paddedRows * b.getPaddedSize(loops, dimension);
  }
  Expr thread = b.getBlock() * blockThreads + b.getThread();
  Expr row = thread / threads;
  auto withGroup = [&](Expr condition, function_ref<void(RowGroup &)> compute) {
    b.when(condition, [&] {
      RowGroup group(b, b.getIndices(loops, rowRank, row), thread % threads, threads);
      compute(group);
      group.store(results);
    });
  };
  withGroup(row < realRows, [&](RowGroup &group) {
    for (linalg::GenericOp op : reductions)
      group.reduce(op);
  });
  if (!realRows.known())
    withGroup((realRows < row + 1) & (row < paddedRows), [&](RowGroup &group) {
      for (Value result : b.getBody().getTerminator()->getOperands())
        group.define(result, 0);
    });
}

} // namespace kiln::cuda
