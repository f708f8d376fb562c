// The unit of work of every attention kernel: one head of one sequence.
#pragma once

#include "compiler/backend/cpu/Gemm.h"

namespace kiln::cpu {

/// A task stages its keys and values once, then takes its queries a strip at a time. Only one
/// strip of scores ever exists. Its products use one tile, and all other arithmetic is fp32.
class HeadTask {
public:
  /// Whole tiles of 4 or 6 rows and whole staging squares, few enough that scores stay in L1.
  static constexpr int64_t shortStrip = 24;
  /// For a kernel whose products sum over a strip's rows, and would be too shallow with fewer.
  static constexpr int64_t longStrip = 96;

  static void forEach(KernelBuilder &builder, mlir::Value spans, graph::HeadsAttr heads,
                      int64_t stripRows, mlir::Type element,
                      llvm::function_ref<void(HeadTask &)> task);

  /// The tile for the `element` that `forEach` was given.
  kernel::MicrokernelAttr getMicrokernel() const { return microkernel; }
  Expr getLength() const { return length; }
  Expr getHead() const { return head; }
  /// The element of a tensor with one for each row, at a row of this sequence.
  Expr loadRowValue(mlir::Value tensor, Expr row) const;

  /// This head of this sequence in the `part`-th of the projections that lie side by side in the
  /// tensors: length x size.
  Matrix getProjection(mlir::ValueRange tensors, int64_t part = 0) const;
  /// The same in a tensor of scores: length x length.
  Matrix getScores(mlir::Value tensor) const;

  /// Asks for one row of the first `parts` projections, in the task that this thread is likely to
  /// take next. A short sequence would otherwise spend more time waiting for them than computing.
  void prefetchUpcoming(Expr row, mlir::ValueRange tensors, int64_t parts) const;

  /// All of a projection, or of its transpose, as a right operand.
  Panels stagePanels(const Matrix &projection) const;
  /// A strip of a matrix's rows as a left operand. It has at most `bound` columns.
  RowBlock stageStrip(const Matrix &source, Range strip, Expr columns, int64_t bound) const;

  void forEachStrip(llvm::function_ref<void(Range)> body) const;
  /// How many keys the rows before `end` can see.
  Expr getVisibleKeys(Expr end) const { return heads.getCausal() ? end : length; }

  /// The strip's rows of `projection` times each key in `keys`, which are transposed panels,
  /// in whole vectors.
  RowBlock multiplyByKeys(const Matrix &projection, Range strip, const Panels &keys) const;
  /// The rows of `values` summed with each row of `weights` over its first `depth` columns.
  RowBlock multiplyByValues(const RowBlock &weights, Expr rows, Expr k, const Panels &values) const;
  /// Replaces the scores of keys that `row` may not see. `mask` may be null.
  Expr maskKeys(Expr scores, Expr row, const Lanes &keys, mlir::Value mask) const;

  /// Writes the block's rows, each times a factor, to a strip of a projection.
  void storeStrip(const RowBlock &block, Range strip, const Matrix &destination,
                  llvm::function_ref<Expr(Expr offset)> getFactor) const;

private:
  HeadTask(KernelBuilder &builder, graph::HeadsAttr heads, int64_t stripRows,
           kernel::MicrokernelAttr microkernel, Expr first, Expr length, Expr head)
      : b(builder), heads(heads), stripRows(stripRows), microkernel(microkernel), first(first),
        length(length), head(head) {}

  KernelBuilder &b;
  graph::HeadsAttr heads;
  int64_t stripRows;
  kernel::MicrokernelAttr microkernel;
  Expr first;
  Expr length;
  Expr head;
  const HeadTask *upcoming = nullptr;
};

} // namespace kiln::cpu
