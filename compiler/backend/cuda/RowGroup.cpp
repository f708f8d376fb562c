// A thread loads its part of a row once and keeps it in registers, unless the row is too wide.
#include "compiler/backend/cuda/RowGroup.h"

#include "dialects/kernel/GenericAnalysis.h"

using namespace mlir;

namespace kiln::cuda {

using kernel::IterationKind;
using loops::Evaluator;

RowWork::RowWork(Block &body) {
  auto root = cast<linalg::GenericOp>(kernel::getRoot(body));
  loops = kernel::getLoopType(root);
  rowRank = kernel::getRowRank(root);

  // The number of rounds that must finish before a tensor is known.
  DenseMap<Value, size_t> readyAfter;
  for (auto op : body.getOps<linalg::GenericOp>()) {
    size_t round = 0;
    for (Value operand : op->getOperands())
      round = std::max(round, readyAfter.lookup(operand));
    IterationKind kind = kernel::getIterationKind(op);
    if (kind == IterationKind::RowReduction) {
      rounds.resize(std::max(rounds.size(), round + 1));
      rounds[round++].push_back(op);
    } else if (kind == IterationKind::ColumnReduction) {
      columnSums.push_back(op);
    }
    if (kind != IterationKind::Elementwise)
      columns = std::max(columns, graph::getBoundShape(kernel::getLoopType(op)).back());
    for (Value result : op.getResults())
      readyAfter[result] = round;
  }

  for (Value result : body.getTerminator()->getOperands()) {
    ArrayRef<int64_t> shape = cast<RankedTensorType>(result.getType()).getShape();
    if (!columnSums.empty() && shape.size() == 1 && ShapedType::isStatic(shape[0])) {
      columnResults.push_back(result);
      continue;
    }
    int64_t width = std::ssize(shape) == rowRank ? 0 : shape.back();
    results[width].push_back(result);
    columns = std::max(columns, width);
  }
  vectors = columns / getVectorWidth(body, columns);
}

RowGroup::RowGroup(KernelBuilder &builder, const RowWork &work, Expr row, Expr threadInGroup,
                   int64_t threads)
    : b(builder), work(work), row(builder, builder.getIndices(work.loops, work.rowRank, row)),
      threadInGroup(threadInGroup), threads(threads) {}

void RowGroup::reduce() {
  for (const RowWork::Ops &round : work.rounds) {
    auto partials = llvm::map_to_vector(round, [&](linalg::GenericOp op) {
      return Partial{b.combineLanes(reduceOwnVectors(op), loops::isSum(op)), loops::isSum(op)};
    });
    for (auto [op, total] : llvm::zip_equal(round, b.combineThreads(partials, threads)))
      define(op->getResult(0), total);
  }
}

Expr RowGroup::reduceOwnVectors(linalg::GenericOp op) {
  RankedTensorType loops = kernel::getLoopType(op);
  int64_t columns = loops.getShape().back(), width = b.getVectorWidth(columns);
  Expr partial = b.splat(loops::getNeutral(op), width);
  if (!isHeld(columns)) {
    Expr vectors = b.getSize(loops, loops.getRank() - 1) / width;
    return b.fold(threadInGroup, vectors, threads, partial, [&](Expr vector, Expr partial) {
      return row.at(b.getLanes(vector * width, width)).advance(op, partial);
    });
  }
  for (Held &part : hold(columns))
    partial = select(part.exists, part.values.advance(op, partial), partial);
  return partial;
}

void RowGroup::clear() {
  for (const auto &[columns, tensors] : work.results)
    for (Value tensor : tensors)
      define(tensor, 0);
}

void RowGroup::define(Value tensor, Expr value) {
  row.define(tensor, value);
  for (std::vector<Held> &parts : llvm::make_second_range(held))
    for (Held &part : parts)
      part.values.define(tensor, value);
}

/// Values computed inside a branch do not dominate the code after it, so each branch works on a
/// copy of the evaluator.
void RowGroup::store() {
  for (const auto &[columns, tensors] : work.results) {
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

bool RowGroup::isHeld(int64_t columns) const {
  return ShapedType::isStatic(columns) && columns <= threads * maxHeldElements &&
         columns / b.getVectorWidth(columns) <= threads * maxHeldVectors;
}

std::vector<RowGroup::Held> &RowGroup::hold(int64_t columns) {
  auto [entry, isNew] = held.try_emplace(columns);
  if (isNew)
    for (const auto &[lanes, exists] : b.getOwnVectors(columns, threadInGroup, threads))
      entry->second.push_back({row.at(lanes), exists});
  return entry->second;
}

} // namespace kiln::cuda
