// Views regroup a tensor's axes, and substitute coordinates in its term.

#include "compiler/import/Tensor.h"

#include "compiler/import/Program.h"

namespace kiln::aten {

Error mixesSequences() {
  return badInput("it combines the sequences of a batch, and Kiln computes each by itself");
}

Axes Tensor::axes() const {
  Axes all;
  for (const Axes &dim : dims)
    llvm::append_range(all, dim);
  return all;
}

int64_t Tensor::wrap(int64_t dimension) const {
  if (dimension < -rank() || dimension >= rank())
    throw badInput("a tensor of {} dimensions has no dimension {}", rank(), dimension);
  return dimension < 0 ? dimension + rank() : dimension;
}

Size getSize(ArrayRef<Axis> dim) {
  Size size{countElements(llvm::filter_to_vector(dim, std::mem_fn(&Axis::isStatic)))};
  for (Axis axis : dim)
    if (!axis.isStatic())
      size.symbols.push_back(axis.extent);
  return size;
}

static Size multiply(Size size, const Size &other) {
  if (std::abs(static_cast<double>(size.factor) * static_cast<double>(other.factor)) >
          maxElements ||
      size.symbols.size() + other.symbols.size() > maxRank)
    throw badInput("a tensor would have more than {} elements", maxElements);
  size.factor *= other.factor;
  llvm::append_range(size.symbols, other.symbols);
  return size;
}

/// Nothing if the quotient is not a size for every length.
static std::optional<Size> divide(Size size, const Size &divisor) {
  for (Extent symbol : divisor.symbols) {
    auto *found = llvm::find(size.symbols, symbol);
    if (found == size.symbols.end())
      return std::nullopt;
    size.symbols.erase(found);
  }
  if (divisor.factor <= 0 || size.factor % divisor.factor != 0)
    return std::nullopt;
  size.factor /= divisor.factor;
  return size;
}

static Error unsupportedSize() {
  return badInput("a size is neither a product of constants, the batch size and lengths, nor a "
                  "length with a constant added or divided by one");
}

static Extent &getSoleLength(Size &size) {
  if (size.factor != 1 || size.symbols.size() != 1 || size.symbols[0].kind != Extent::Length)
    throw llvm::is_contained(size.symbols, Extent{Extent::Batch}) ? mixesSequences()
                                                                  : unsupportedSize();
  return size.symbols[0];
}

static int64_t toWhole(double number) {
  if (number != std::floor(number) || std::abs(number) > maxElements)
    throw unsupportedSize();
  return static_cast<int64_t>(number);
}

/// The size of a term that is not a sum.
static Size toProduct(Term term) {
  if (term->op == Op::Size)
    return {1, {term->axis.extent}};
  if (term->op != Op::Mul && term->op != Op::Quotient)
    throw unsupportedSize();
  Size left = toSize(term->operands[0]), right = toSize(term->operands[1]);
  if (term->op == Op::Mul)
    return multiply(left, right);
  if (std::optional<Size> exact = divide(left, right))
    return *exact;
  if (!right.symbols.empty() || right.factor <= 0)
    throw unsupportedSize();
  Extent &length = getSoleLength(left);
  length.divisor = toWhole(static_cast<double>(length.divisor) * static_cast<double>(right.factor));
  return left;
}

Size toSize(Term term) {
  LinearForm form = getLinearForm(collectSizes(term));
  if (form.factors.empty())
    return {toWhole(form.constant)};
  if (form.factors.size() > 1)
    throw unsupportedSize();
  auto [product, factor] = form.factors.front();
  Size size = multiply(toProduct(product), {toWhole(factor)});
  if (form.constant != 0) {
    Extent &length = getSoleLength(size);
    length.offset = toWhole(static_cast<double>(length.offset) +
                            form.constant * static_cast<double>(length.divisor));
  }
  return size;
}

Term toTerm(Terms &terms, const Size &size) {
  Term product = terms.literal(static_cast<double>(size.factor));
  for (Extent symbol : size.symbols)
    product = product * terms.size(symbol);
  return product;
}

Term collectSizes(Term term) {
  Terms &terms = *term->terms;
  // Lengths that differ by a constant become the same term.
  LinearForm form = getLinearForm(rewrite(term, [&](Term part) -> Term {
    if (part->op != Op::Size || !part->axis.isLength())
      return nullptr;
    Extent base = part->axis.extent;
    int64_t whole = llvm::divideFloorSigned(base.offset, base.divisor);
    base.offset -= whole * base.divisor;
    return terms.size(base) + whole;
  }));
  Term sum = terms.literal(form.constant);
  for (auto [part, factor] : form.factors)
    sum = sum + Term(part) * factor;
  return sum;
}

Axes createDim(Terms &terms, const Size &size) {
  if (size.factor < 0)
    throw badInput("a size is negative");
  Axes dim =
      llvm::map_to_vector<4>(size.symbols, [&](Extent one) { return terms.createAxis(one); });
  if (size.factor != 1)
    dim.push_back(terms.createAxis(size.factor));
  return dim;
}

Term indexDim(Term term, ArrayRef<Axis> dim, Term index) {
  if (llvm::any_of(dim, std::mem_fn(&Axis::isBatch))) {
    if (dim.size() != 1 || index->op != Op::Index || !index->axis.isBatch())
      throw mixesSequences();
  } else if (llvm::any_of(index->axes, std::mem_fn(&Axis::isBatch))) {
    throw mixesSequences();
  }
  llvm::SmallDenseMap<int, Term> digits;
  for (Axis axis : llvm::reverse(dim)) {
    Term size = term->terms->size(axis.extent);
    digits[axis.id] = axis == dim.front() ? index : index % size;
    index = quotient(index, size);
  }
  return substitute(term, digits);
}

size_t Alignment::add(const Tensor &tensor) {
  Tensor &copy = tensors.emplace_back(tensor);
  llvm::SmallDenseMap<int, Term> renamed;
  for (Axes &dim : copy.dims)
    for (Axis &axis : dim) {
      Axis old = std::exchange(axis, tensor.terms().createAxis(axis.extent));
      renamed[old.id] = tensor.terms().index(axis);
    }
  copy.term = substitute(copy.term, renamed);
  return tensors.size() - 1;
}

void Alignment::replace(Axis axis, ArrayRef<Axis> parts) {
  for (Tensor &tensor : tensors) {
    tensor.term = substitute(tensor.term, {{axis.id, tensor.terms().index(parts)}});
    for (Axes &dim : tensor.dims)
      if (auto *found = llvm::find(dim, axis); found != dim.end())
        dim.insert(dim.erase(found), parts.begin(), parts.end());
  }
}

void Alignment::match(size_t first, int64_t firstDim, size_t second, int64_t secondDim) {
  Axes &left = tensors[first].dims[firstDim], &right = tensors[second].dims[secondDim];
  if (left.empty() || right.empty()) {
    left = right = left.empty() ? right : left;
    return;
  }
  Terms &terms = tensors[first].terms();
  if (getSize(left) != getSize(right))
    throw badInput("the shapes of its operands do not agree for every batch size and length");
  for (size_t i = 0; i < left.size() && i < right.size(); ++i) {
    Axis a = left[i], b = right[i];
    if (a.extent == b.extent) {
      replace(b, a);
      continue;
    }
    if (a.extent.size < b.extent.size)
      std::swap(a, b);
    if (a.isStatic() && b.isStatic() && b.extent.size > 0 && a.extent.size % b.extent.size == 0) {
      replace(a, {b, terms.createAxis(a.extent.size / b.extent.size)});
      continue;
    }
    Axes own(ArrayRef(right).drop_front(i)), other(ArrayRef(left).drop_front(i));
    for (Tensor &tensor : tensors)
      tensor.term = indexDim(tensor.term, own, terms.index(other));
    for (Axis axis : own)
      replace(axis, axis == own.front() ? other : Axes());
    return;
  }
}

SmallVector<Tensor> broadcast(ArrayRef<Tensor> tensors) {
  Alignment aligned;
  size_t rank = 0;
  for (const Tensor &tensor : tensors)
    rank = std::max(rank, tensor.dims.size());
  for (Tensor tensor : tensors) {
    tensor.dims.insert(tensor.dims.begin(), rank - tensor.dims.size(), Axes());
    size_t added = aligned.add(tensor);
    for (size_t dimension = 0; added > 0 && dimension < rank; ++dimension)
      aligned.match(0, dimension, added, dimension);
  }
  for (Tensor &tensor : aligned.tensors)
    tensor.dims = aligned.tensors[0].dims;
  return aligned.tensors;
}

static void inferSize(const Tensor &tensor, SmallVector<Size> &sizes) {
  auto *missing = llvm::find_if(sizes, [](const Size &size) { return size.factor == -1; });
  if (missing == sizes.end())
    return;
  Size others;
  for (const Size &size : sizes)
    others = &size == missing ? others : multiply(others, size);
  std::optional<Size> rest = divide(getSize(tensor.axes()), others);
  if (!rest)
    throw unsupportedSize();
  *missing = *rest;
}

Tensor reshape(Tensor tensor, SmallVector<Size> sizes) {
  inferSize(tensor, sizes);
  Terms &terms = tensor.terms();
  // The next axis is the last.
  Axes rest(llvm::reverse(tensor.axes()));
  auto refuse = [&] {
    return !rest.empty() && rest.back().isBatch()
               ? mixesSequences()
               : badInput("its shape splits a length, or moves elements between positions");
  };
  tensor.dims.clear();
  for (Size size : sizes) {
    Axes &dim = tensor.dims.emplace_back();
    while (size != Size()) {
      if (rest.empty() || size.factor <= 0)
        throw refuse();
      Axis next = rest.back();
      if (std::optional<Size> left = divide(size, getSize(next))) {
        size = *left;
        dim.push_back(rest.pop_back_val());
      } else if (next.isStatic() && size.symbols.empty() && next.extent.size % size.factor == 0) {
        Axes parts{terms.createAxis(size.factor), terms.createAxis(next.extent.size / size.factor)};
        tensor.term = indexDim(tensor.term, next, terms.index(parts));
        rest.back() = parts[1];
        rest.push_back(parts[0]);
      } else if (next.isStatic() && rest.size() > 1 && rest.end()[-2].isStatic()) {
        Axes pair{rest.pop_back_val(), rest.back()};
        rest.back() = terms.createAxis(countElements(pair));
        tensor.term = indexDim(tensor.term, pair, terms.index(rest.back()));
      } else {
        throw refuse();
      }
    }
  }
  if (!rest.empty())
    throw refuse();
  return tensor;
}

Tensor permute(const Tensor &tensor, ArrayRef<int64_t> order) {
  auto wrapped = llvm::map_to_vector(order, [&](int64_t one) { return tensor.wrap(one); });
  if (!std::ranges::is_permutation(wrapped, llvm::to_vector(llvm::seq(tensor.rank()))))
    throw badInput("its dimensions are not a permutation");
  Tensor result = tensor;
  for (auto [dim, source] : llvm::zip_equal(result.dims, wrapped))
    dim = tensor.dims[source];
  return result;
}

Tensor unsqueeze(Tensor tensor, int64_t dimension) {
  tensor.dims.emplace_back();
  int64_t place = tensor.wrap(dimension);
  std::rotate(tensor.dims.begin() + place, tensor.dims.end() - 1, tensor.dims.end());
  return tensor;
}

Tensor slice(Tensor tensor, int64_t dimension, Term start, const Size &size, int64_t step) {
  Axes &dim = tensor.dims[dimension];
  if (start->is(0) && step == 1 && size == getSize(dim))
    return tensor;
  Axes part = createDim(tensor.terms(), size);
  if (llvm::any_of(dim, std::mem_fn(&Axis::isBatch)))
    throw mixesSequences();
  tensor.term = indexDim(tensor.term, dim, tensor.terms().index(part) * step + start);
  dim = part;
  return tensor;
}

Tensor select(Tensor tensor, int64_t dimension, Term index) {
  tensor.term = indexDim(tensor.term, tensor.dims[dimension], index);
  tensor.dims.erase(tensor.dims.begin() + dimension);
  return tensor;
}

} // namespace kiln::aten
