// A tensor of the exported program, and the ops that only change how its elements are indexed. None
// of them builds any IR.

#pragma once

#include "compiler/import/Term.h"
#include "runtime/pef/Program.h"

namespace kiln::aten {

/// The size of a dimension: a constant times the batch size, lengths, or both.
struct Size {
  int64_t factor = 1;
  SmallVector<Extent, 2> symbols;

  bool operator==(const Size &other) const {
    return factor == other.factor && std::ranges::is_permutation(symbols, other.symbols);
  }
};

using Dims = SmallVector<Axes, 0>;

/// A number or a size is a tensor too, with no dimensions.
struct Tensor {
  /// The axes of each dimension, the outermost first. A dimension of size one has none.
  Dims dims;
  /// It need not use all the axes, and is then broadcast along the others.
  Term term;
  pef::OperandType type = pef::OperandType::Float;
  /// In `x[mask]`, the mask. The tensor is all of x until one element of each sequence is chosen.
  Term selection;

  Terms &terms() const { return *term->terms; }
  int64_t rank() const { return std::ssize(dims); }
  Axes axes() const;
  Tensor with(Term other) const { return {dims, other, type}; }
  /// Resolves a negative dimension, and throws for one that the tensor lacks.
  int64_t wrap(int64_t dimension) const;
};

Size getSize(ArrayRef<Axis> dim);
/// Throws unless the term is a size that axes can have.
Size toSize(Term term);
Term toTerm(Terms &terms, const Size &size);
/// The term with its sizes collected, so that `length - length` is zero.
Term collectSizes(Term term);
Axes createDim(Terms &terms, const Size &size);

/// The error for an op that would make one sequence's result depend on the others.
Error mixesSequences();

/// Makes the same dimension of several tensors consist of the same axes.
class Alignment {
public:
  /// Adds a tensor with new axes, and returns its number.
  size_t add(const Tensor &tensor);
  /// Either dimension may have size one, and then gets the other's axes.
  void match(size_t first, int64_t firstDim, size_t second, int64_t secondDim);

  SmallVector<Tensor> tensors;

private:
  void replace(Axis axis, ArrayRef<Axis> parts);
};

/// The tensors with one shape and the same axes, by NumPy's rules.
SmallVector<Tensor> broadcast(ArrayRef<Tensor> tensors);
/// One size may have the factor -1.
Tensor reshape(Tensor tensor, SmallVector<Size> sizes);
Tensor permute(const Tensor &tensor, ArrayRef<int64_t> order);
Tensor unsqueeze(Tensor tensor, int64_t dimension);
/// The term with the coordinates of `dim` replaced by those of the element at `index`.
Term indexDim(Term term, ArrayRef<Axis> dim, Term index);
/// `size` elements along a dimension, from `start` on.
Tensor slice(Tensor tensor, int64_t dimension, Term start, const Size &size, int64_t step = 1);
Tensor select(Tensor tensor, int64_t dimension, Term index);

} // namespace kiln::aten
