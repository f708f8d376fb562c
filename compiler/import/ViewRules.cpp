// The ATen ops that give a tensor's elements another shape or order, or take a range of them.

#include "compiler/import/Call.h"

namespace kiln::aten {

static SmallVector<Size> getSizes(const Tensor &x) {
  return llvm::map_to_vector(x.dims, [](const Axes &dim) { return getSize(dim); });
}

static Term getExtent(const Tensor &x, int64_t dimension) {
  return toTerm(x.terms(), getSize(x.dims[dimension]));
}

/// Replaces `max` and `min` of sizes with the side that short sequences take, and limits the length
/// to those. The exporter has no guard for them.
static Term resolveExtremes(Call &c, Term size) {
  return rewrite(size, [&](Term part) -> Term {
    if ((part->op != Op::Min && part->op != Op::Max) || !part->isKnown || !part->axes.empty())
      return nullptr;
    auto holds = [&](Term side, int64_t length) {
      return evaluate(side, {.length = length}) == evaluate(part, {.length = length});
    };
    Term side = part->operands[holds(part->operands[0], 2) ? 0 : 1];
    int64_t longest = 1;
    while (longest < c.terms.maxLength && holds(side, longest + 1))
      ++longest;
    c.e.findings.longest = std::min(c.e.findings.longest, longest);
    return resolveExtremes(c, side);
  });
}

/// Counts a negative index from the end, and clamps it to the dimension.
static Term resolveBound(Call &c, Term bound, Term extent) {
  bound = resolveExtremes(c, bound);
  if (c.getExample(bound) < 0)
    bound = bound + extent;
  double example = c.getExample(bound);
  return example < 0 ? c.terms.literal(0) : example > c.getExample(extent) ? extent : bound;
}

Bounds getBounds(Call &c, const Tensor &x, int64_t dimension) {
  Term extent = getExtent(x, dimension);
  Term start = collectSizes(resolveBound(c, c.tensor("start", 0).term, extent));
  Term end = c.has("end") ? resolveBound(c, c.tensor("end").term, extent) : extent;
  int64_t step = c.integer("step", 1);
  if (step < 1)
    throw badInput("its step is not positive");
  Term count = end - start;
  return {start, toSize(step == 1 ? count : quotient(collectSizes(count) + (step - 1), step)),
          step};
}

namespace {

Tensor same(Call &c) { return c.self(); }
Tensor unchanged(Call &, const Tensor &changed) { return changed; }
Tensor reshapeBack(Call &c, const Tensor &changed) { return reshape(changed, getSizes(c.self())); }

Tensor detach(Call &c) {
  Tensor x = c.self();
  if (x.term->isKnown || x.type != pef::OperandType::Float || !c.e.b.isForTraining())
    return x;
  Stored stored = c.e.store(x.term);
  stored.value = graph::DetachOp::create(c.e.b, stored.value);
  return x.with(c.e.load(stored));
}

Tensor view(Call &c) {
  Tensor x = c.self();
  SmallVector<Size> sizes =
      c.has("other") ? getSizes(c.tensor("other")) : c.sizes(c.has("size") ? "size" : "shape");
  if (!x.selection)
    return reshape(x, sizes);
  // Each sequence gets its own selected elements back.
  SmallVector<Size> expected = getSizes(x);
  expected[1] = {-1};
  if (sizes != expected)
    throw badInput("the size of `x[mask]` depends on the mask's elements");
  return x;
}

Tensor flatten(Call &c) {
  Tensor x = c.self();
  if (x.dims.empty())
    return unsqueeze(x, 0);
  int64_t first = x.wrap(c.integer("start_dim", 0));
  for (int64_t last = x.wrap(c.integer("end_dim", -1)); last > first; --last) {
    llvm::append_range(x.dims[last - 1], x.dims[last]);
    x.dims.erase(x.dims.begin() + last);
  }
  return x;
}

Tensor unflatten(Call &c) {
  Tensor x = c.self();
  SmallVector<Size> sizes = getSizes(x), parts = c.sizes("sizes");
  sizes.insert(sizes.erase(sizes.begin() + x.wrap(c.integer("dim"))), parts.begin(), parts.end());
  return reshape(x, sizes);
}

Tensor squeeze(Call &c) {
  Tensor x = c.self(), result = x;
  SmallVector<int64_t> chosen = c.integers("dim");
  for (int64_t dimension = x.rank(); dimension-- > 0;)
    if (x.dims[dimension].empty() && (!c.has("dim") || llvm::any_of(chosen, [&](int64_t one) {
          return x.wrap(one) == dimension;
        })))
      result.dims.erase(result.dims.begin() + dimension);
  return result;
}

Tensor swapDims(Call &c, Tensor x) {
  if (x.rank() > 1)
    std::swap(x.dims[x.wrap(c.integer("dim0", -2))], x.dims[x.wrap(c.integer("dim1", -1))]);
  return x;
}

Tensor permuteBack(Call &c, const Tensor &changed) {
  Tensor x = changed;
  for (auto [dim, source] : llvm::zip_equal(changed.dims, c.integers("dims")))
    x.dims[x.wrap(source)] = dim;
  return x;
}

Tensor moveDim(Call &c) {
  Tensor x = c.self();
  int64_t from = x.wrap(c.integer("source")), to = x.wrap(c.integer("destination"));
  Axes moved = x.dims[from];
  x.dims.erase(x.dims.begin() + from);
  x.dims.insert(x.dims.begin() + to, moved);
  return x;
}

/// The tensor, with as many dimensions as there are sizes.
Tensor withRankOf(Tensor x, ArrayRef<Size> sizes) {
  if (sizes.size() < x.dims.size())
    throw badInput("it has fewer sizes than the tensor has dimensions");
  x.dims.insert(x.dims.begin(), sizes.size() - x.dims.size(), Axes());
  return x;
}

Tensor expand(Call &c) {
  SmallVector<Size> sizes = c.has("other") ? getSizes(c.tensor("other")) : c.sizes("size");
  Tensor x = withRankOf(c.self(), sizes);
  for (auto [dim, size] : llvm::zip_equal(x.dims, sizes))
    if (size.factor != -1 && size != getSize(dim))
      dim = dim.empty() ? createDim(c.terms, size) : throw badInput("a size is not one");
  return x;
}

Tensor repeat(Call &c) {
  SmallVector<Size> counts = c.sizes(c.has("dims") ? "dims" : "repeats");
  while (counts.size() < c.self().dims.size())
    counts.insert(counts.begin(), Size());
  Tensor x = withRankOf(c.self(), counts);
  for (auto [dim, count] : llvm::zip_equal(x.dims, counts))
    dim = join(createDim(c.terms, count), dim);
  return x;
}

Tensor repeatEach(Call &c) {
  Tensor x = c.self();
  c.has("output_size");
  llvm::append_range(x.dims[x.wrap(c.integer("dim"))], createDim(c.terms, {c.integer("repeats")}));
  return x;
}

Tensor sliceOf(Call &c) {
  Tensor x = c.self();
  int64_t dimension = x.wrap(c.integer("dim", 0));
  Bounds bounds = getBounds(c, x, dimension);
  Tensor part = slice(x, dimension, bounds.start, bounds.size, bounds.step);
  if (x.selection && part.dims != x.dims)
    throw badInput("the size of `x[mask]` depends on the mask's elements");
  return part;
}

Tensor sliceBack(Call &c, const Tensor &changed) {
  Tensor x = c.self();
  int64_t dimension = x.wrap(c.integer("dim", 0));
  return replaceSlice(c, x, dimension, getBounds(c, x, dimension), changed);
}

Term getIndex(Call &c, llvm::StringRef name, const Tensor &x, int64_t dimension) {
  Term index = c.tensor(name).term;
  return collectSizes(c.getExample(index) < 0 ? index + getExtent(x, dimension) : index);
}

Tensor selectOf(Call &c) {
  Tensor x = c.self();
  int64_t dimension = x.wrap(c.integer("dim"));
  if (x.selection)
    return selectAmong(c, x, dimension == 1 ? c.integer("index") : 1);
  return select(x, dimension, getIndex(c, "index", x, dimension));
}

Tensor selectBack(Call &c, const Tensor &changed) {
  Tensor x = c.self();
  int64_t dimension = x.wrap(c.integer("dim"));
  return replaceSlice(c, x, dimension, {getIndex(c, "index", x, dimension)},
                      unsqueeze(changed, dimension));
}

Tensor narrow(Call &c) {
  Tensor x = c.self();
  int64_t dimension = x.wrap(c.integer("dim"));
  return slice(x, dimension, getIndex(c, "start", x, dimension), toSize(c.tensor("length").term));
}

/// `split`, `chunk` and `unbind`, which have as many results as the file says.
Results split(Call &c, bool dropsDim) {
  Tensor x = c.self();
  int64_t dimension = x.wrap(c.integer("dim", 0));
  Term extent = getExtent(x, dimension), start = c.terms.literal(0), each = start + 1;
  SmallVector<Size> sizes = c.has("split_sizes") ? c.sizes("split_sizes") : SmallVector<Size>();
  if (c.has("chunks"))
    each = quotient(extent + (c.integer("chunks") - 1), c.integer("chunks"));
  else if (c.has("split_size"))
    each = c.tensor("split_size").term;
  Results parts;
  for (size_t part = 0; part < c.node.results.size(); ++part) {
    bool isLast = part + 1 == c.node.results.size();
    Size size = part < sizes.size() ? sizes[part] : toSize(isLast ? extent - start : each);
    parts.push_back(dropsDim ? select(x, dimension, start) : slice(x, dimension, start, size));
    start = collectSizes(start + toTerm(c.terms, size));
  }
  return parts;
}

/// Reorders a dimension by a formula of the index and the size.
Tensor reorder(Tensor x, int64_t dimension, llvm::function_ref<Term(Term, Term)> getSource) {
  Axes &dim = x.dims[dimension], reordered = createDim(x.terms(), getSize(dim));
  x.term = indexDim(x.term, dim, getSource(x.terms().index(reordered), getExtent(x, dimension)));
  dim = reordered;
  return x;
}

Tensor flip(Call &c) {
  Tensor x = c.self();
  for (int64_t dimension : c.integers("dims"))
    x = reorder(x, x.wrap(dimension), [](Term index, Term size) { return size - 1 - index; });
  return x;
}

Tensor roll(Call &c) {
  Tensor x = c.self();
  SmallVector<int64_t> shifts = c.integers("shifts"), dimensions = c.integers("dims");
  if (shifts.size() != dimensions.size())
    throw badInput("Kiln has only the form of this op that takes `dims`");
  for (size_t i = 0; i < shifts.size(); ++i)
    x = reorder(x, x.wrap(dimensions[i]),
                [&](Term index, Term size) { return (index - shifts[i]) % size; });
  return x;
}

} // namespace

void addViewRules(Rules &rules) {
  using enum Rule::Kind;
  rules.add("alias real", {View, same, unchanged});
  rules.add("detach detach_", {View, detach, unchanged});
  rules.add("contiguous", {ViewOrCopy, same});
  rules.add("clone lift_fresh_copy", {Formula, same});
  rules.add("view view_as _unsafe_view", {View, view, reshapeBack});
  rules.add("reshape reshape_as", {ViewOrCopy, view});
  rules.add("flatten", {ViewOrCopy, flatten});
  rules.add("unflatten", {View, unflatten, reshapeBack});
  rules.add("squeeze", {View, squeeze, reshapeBack});
  rules.add("unsqueeze",
            {View, [](Call &c) { return unsqueeze(c.self(), c.integer("dim")); }, reshapeBack});
  rules.add("transpose swapdims t mT numpy_T",
            {View,
             [](Call &c) {
               if (c.node.target.starts_with("aten.numpy_T") && c.self().rank() > 2)
                 throw badInput("Kiln has it only for matrices");
               return swapDims(c, c.self());
             },
             swapDims});
  rules.add("permute",
            {View, [](Call &c) { return permute(c.self(), c.integers("dims")); }, permuteBack});
  rules.add("movedim moveaxis", {View, moveDim});
  rules.add("expand expand_as broadcast_to", {View, expand});
  rules.add("repeat tile", {Formula, repeat});
  rules.add("repeat_interleave", {Formula, repeatEach});
  rules.add("slice", {View, sliceOf, sliceBack});
  rules.add("select", {View, selectOf, selectBack});
  rules.add("narrow", {View, narrow});
  rules.add("slice_scatter", {Formula, [](Call &c) { return sliceBack(c, c.tensor("src")); }});
  rules.add("select_scatter", {Formula, [](Call &c) { return selectBack(c, c.tensor("src")); }});
  rules.add("split split_with_sizes chunk", {View, [](Call &c) { return split(c, false); }});
  rules.add("unbind", {View, [](Call &c) { return split(c, /*dropsDim=*/true); }});
  rules.add("flip", {Layer, flip});
  rules.add("roll", {Layer, roll});
}

} // namespace kiln::aten
