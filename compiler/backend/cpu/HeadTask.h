// The unit of work of every attention kernel: one head of one sequence, or of a block of its
// queries.
#pragma once

#include "compiler/backend/cpu/Gemm.h"

namespace kiln::cpu {

/// The most queries in a task, the most keys that it packs at once, and the rows of its strips.
struct HeadBlocking {
  int64_t queries, keys, strip;
  /// Without this a task has a whole sequence.
  bool splitsQueries = false;
};

/// The projections of an attention.
enum Part { Query, Key, Values };

/// A task packs a block of keys and values, then processes its queries one strip of rows at a time,
/// so only one strip of scores ever exists. All its GEMMs use the same microkernel, and all other
/// arithmetic is fp32. Queries and keys are numbered within their sequence.
class HeadTask {
public:
  /// A multiple of the microkernels' 4 or 6 rows and of the 8 x 8 transpose, and small enough that
  /// a strip of scores stays in L1.
  static constexpr int64_t shortStrip = 24;
  /// For the backward, where a strip's rows are the K of the GEMMs for dK and dV. A shorter K would
  /// make those inefficient.
  static constexpr int64_t longStrip = 96;

  static void forEach(KernelBuilder &builder, mlir::Value spans, graph::HeadsAttr heads,
                      HeadBlocking blocking, mlir::Type element,
                      llvm::function_ref<void(HeadTask &)> task);
  /// For an op without spans: each block of `blocking.queries` rows of `tensor` counts as a
  /// sequence.
  static void forEachBlock(KernelBuilder &builder, mlir::Type tensor, graph::HeadsAttr heads,
                           HeadBlocking blocking, llvm::function_ref<void(HeadTask &)> task);
  /// The blocking in which a task has a whole sequence.
  static HeadBlocking unblocked(graph::HeadsAttr heads, int64_t strip) {
    return {heads.getLength(), heads.getLength(), strip};
  }

  /// The greatest power of two of rows that this many fp32 matrices of a head can have in L2.
  static int64_t countRowsInL2(kernel::TargetAttr target, graph::HeadsAttr heads,
                               int64_t matrices) {
    return llvm::bit_floor(target.getL2() / (matrices * heads.getSize() * sizeof(float)));
  }

  /// The microkernel for the `element` type that was passed to `forEach`.
  kernel::MicrokernelAttr getMicrokernel() const { return microkernel; }
  graph::HeadsAttr getHeads() const { return heads; }
  HeadBlocking getBlocking() const { return blocking; }
  Expr getLength() const { return length; }
  Range getQueries() const { return queries; }
  Expr getHead() const { return head; }
  /// This sequence's part of a tensor whose rows are the same for all heads.
  Pointer getRowValues(mlir::Value tensor) const;

  /// Returns the length x size matrix of this head and sequence in Q, K or V, as `part` selects.
  /// `tensors` has one tensor for each part, or a single one with the parts side by side. A tensor
  /// in a fixed row space is the same for all sequences.
  Matrix getProjection(mlir::ValueRange tensors, int64_t part = 0) const;
  /// Returns the matrix of this head and sequence in a tensor of [rows, heads] or [rows, heads, n].
  Matrix getPerHead(mlir::Value tensor) const;

  /// A head has too little of each row for the hardware to prefetch. These hints are for a
  /// projection in the strip after this one, which may be the first of the thread's next task,
  /// and for this strip's rows in that task.
  PrefetchHint hintNextStrip(Range strip, mlir::ValueRange tensors, int64_t part = 0) const;
  PrefetchHint hintNextTask(Range strip, mlir::ValueRange tensors, int64_t part = 0) const;
  PrefetchHint hintRows(Range rows, mlir::ValueRange tensors, int64_t part = 0) const;
  /// Prefetches a constant number of columns in one row of the next task at once.
  void prefetchNextTask(Expr row, Range columns, mlir::ValueRange tensors, int64_t part = 0) const;

  /// Packs these rows of a projection, or their transpose, as the right operand of a GEMM.
  Panels stagePanels(const Matrix &projection, Range keys) const;
  /// Copies a strip of a matrix's rows as the left operand of a GEMM. `bound` is a static bound on
  /// `columns`.
  RowBlock stageStrip(const Matrix &source, Range strip, Expr columns, int64_t bound) const;

  void forEachStrip(llvm::function_ref<void(Range)> body) const;
  /// The first key that a query can attend to, and one past the last for the queries before `end`.
  Expr getFirstKey(Expr query) const;
  Expr getEndOfKeys(Expr end) const;
  /// The part of a packed block of keys that a strip can attend to. It starts at a panel, and its
  /// count may be negative.
  Range getVisibleKeys(Range strip, Range block) const;

  /// Multiplies the strip's rows of `projection` with the first `count` of `keys`, which are packed
  /// transposed, as in Q·Kᵀ. The result's columns are rounded up to whole vectors.
  RowBlock multiplyByKeys(const Matrix &projection, Range strip, const Panels &keys, Expr count,
                          llvm::ArrayRef<PrefetchHint> hints = {}) const;
  /// Multiplies the first `k` columns of `weights` with `values`, as in P·V.
  RowBlock multiplyByValues(const RowBlock &weights, Expr rows, Expr k, const Panels &values,
                            llvm::ArrayRef<PrefetchHint> hints = {}) const;
  /// Replaces the scores of the keys that `row` may not attend to. `mask` may be null.
  Expr maskKeys(Expr scores, Expr row, const Lanes &keys, mlir::Value mask,
                double replacement = graph::ScoresOp::maskedScore) const;

  /// Scales each row of `block` by its factor, and writes the rows to a strip of `destination`.
  void storeStrip(const RowBlock &block, Range strip, const Matrix &destination,
                  llvm::function_ref<Expr(Expr offset)> getFactor) const;

private:
  HeadTask(KernelBuilder &builder, graph::HeadsAttr heads, HeadBlocking blocking,
           kernel::MicrokernelAttr microkernel, Expr first, Expr length, Expr head, Range queries)
      : b(builder), heads(heads), blocking(blocking), microkernel(microkernel), first(first),
        length(length), head(head), queries(queries) {}

  KernelBuilder &b;
  graph::HeadsAttr heads;
  HeadBlocking blocking;
  kernel::MicrokernelAttr microkernel;
  Expr first;
  Expr length;
  Expr head;
  Range queries;
  const HeadTask *upcoming = nullptr;
};

} // namespace kiln::cpu
