// The two GEMMs of attention's forward pass, Q·Kᵀ and P·V, for one block of keys.
#pragma once

#include "compiler/backend/cpu/HeadTask.h"

namespace kiln::cpu {

/// With an int16 microkernel it quantizes the fp32 operands. Each row has its own scale, so no
/// result depends on how the keys are divided into blocks, or on a key that is masked.
class HeadProducts {
public:
  /// Packs the keys and the values.
  HeadProducts(KernelBuilder &builder, const HeadTask &task, mlir::ValueRange projections,
               Range block);

  /// The type in which `mixValues` takes the weights.
  mlir::Type getWeightElement() const;

  /// Returns the strip's products with these keys of the block, in fp32.
  RowBlock multiplyByKeys(Range strip, Range keys, llvm::ArrayRef<PrefetchHint> hints) const;
  /// Multiplies the weights of these keys with their values, and stores that in `sums` or adds it.
  void mixValues(const RowBlock &weights, Expr rows, Range keys, const RowBlock &sums,
                 bool accumulate, llvm::ArrayRef<PrefetchHint> hints) const;

private:
  /// A packed operand, and in int16 the scale of each key's row.
  struct Packed {
    Panels panels;
    std::optional<Pointer> scales;
  };

  bool isInt16() const { return task.getMicrokernel().getElement().isInteger(); }
  Packed pack(Part part) const;
  /// Returns the scale of each row, into which the scales of the values are folded.
  Pointer quantizeWeights(const RowBlock &weights, Expr rows, Range keys,
                          const RowBlock &integers) const;

  KernelBuilder &b;
  const HeadTask &task;
  mlir::ValueRange projections;
  Range block;
  int64_t size;
  Packed packedKeys, packedValues;
};

} // namespace kiln::cpu
