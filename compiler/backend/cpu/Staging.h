// Copies parts of a matrix into the layouts that a microkernel reads: rows for its left operand,
// and panels for its right.
#pragma once

#include "compiler/backend/cpu/KernelBuilder.h"

namespace kiln::cpu {

/// A row-major matrix in memory, or its transpose. Outside its extents it reads as zero.
struct Matrix {
  Pointer data;
  Expr stride;
  Expr storedRows;
  Expr storedColumns;
  bool isTransposed = false;
  /// Set if the elements are probably in L2 already, so that a copy need not prefetch them.
  bool isCached = false;

  /// The whole of a two-dimensional tensor.
  static Matrix of(KernelBuilder &builder, mlir::Value tensor, bool isTransposed);

  Matrix transposed() const {
    return {data, stride, storedRows, storedColumns, !isTransposed, isCached};
  }
  Matrix cached() const { return {data, stride, storedRows, storedColumns, isTransposed, true}; }
};

/// `count` rows or columns, from `first` on.
struct Range {
  Expr first;
  Expr count;
};

/// Rows with a constant stride, which serve as a microkernel's left operand or its accumulators.
struct RowBlock {
  Pointer data;
  int64_t stride;

  static RowBlock allocate(KernelBuilder &builder, mlir::Type element, int64_t rows,
                           int64_t columns);

  Pointer row(Expr index) const { return data + index * stride; }
  RowBlock from(Expr firstRow, Expr firstColumn) const {
    return {row(firstRow) + firstColumn, stride};
  }
};

/// A microkernel's right operand, laid out as #kernel.panels describes.
struct Panels {
  Pointer data;
  /// A multiple of `kUnit`.
  Expr paddedK;
  int64_t width;
  int64_t group;
  int64_t kUnit;

  /// The memory of a packed tensor.
  static Panels of(KernelBuilder &builder, mlir::Value tensor);
  /// Reserves scratch memory for a k x columns matrix, packed for this microkernel.
  static Panels allocate(KernelBuilder &builder, kernel::MicrokernelAttr microkernel, int64_t k,
                         int64_t columns);

  /// The address of an element. `k` must be a multiple of `group`.
  Pointer at(Expr k, Expr column) const;
  Panels from(Expr k, Expr column) const { return {at(k, column), paddedK, width, group, kUnit}; }
};

/// Copies these rows and columns of `source` to the start of `destination`, converting their type.
/// The copy is padded to a multiple of eight columns and, in panels, as far as a microkernel reads.
void stage(KernelBuilder &builder, const Matrix &source, Range rows, Range columns,
           const RowBlock &destination);
void stage(KernelBuilder &builder, Matrix source, Range rows, Range columns, Panels destination);

/// Copies these rows of the first panel of `source`, whose groups are 32 bits, into a panel without
/// groups. It converts bf16 to fp32.
void ungroup(KernelBuilder &builder, const Panels &source, Range rows, Expr columns,
             const Panels &destination);

} // namespace kiln::cpu
