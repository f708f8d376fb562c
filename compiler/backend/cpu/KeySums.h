// Sums over queries for each key, such as dK and dV.
#pragma once

#include "compiler/backend/cpu/HeadTask.h"

namespace kiln::cpu {

/// The accumulators of Pᵀ·X for a block of keys. Every strip of queries adds to them. They hold the
/// transpose, Xᵀ·P, so that the large matrix P is never transposed.
class KeySums {
public:
  KeySums(KernelBuilder &builder, const HeadTask &task, Range block);

  /// Reserves memory for a strip's rows of P.
  static Panels allocateWeights(KernelBuilder &builder, const HeadTask &task);
  /// Zeroes what `add` reads beyond `rows` rows and the vectors that hold `keys` keys.
  static void padWeights(KernelBuilder &builder, const Panels &weights, Expr rows, Expr keys);

  /// Adds weightsᵀ · the strip's rows of `projection`. The first columns of `weights` are these
  /// keys, which start at a panel of the block.
  void add(const Panels &weights, const Matrix &projection, Range strip, Range keys,
           llvm::ArrayRef<PrefetchHint> hints = {}) const;
  void store(const Matrix &destination, double scale) const;

private:
  KernelBuilder &b;
  const HeadTask &task;
  Range block;
  int64_t size;
  RowBlock accumulators;
};

} // namespace kiln::cpu
