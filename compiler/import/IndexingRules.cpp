// The ATen ops that look elements up by index, and those that put tensors together.

#include "compiler/import/Call.h"
#include "compiler/import/Reductions.h"

namespace kiln::aten {

using pef::OperandType;

/// Parts that are columns of the same rows become one `graph.concat`. Otherwise null.
static Term concatenateColumns(Emitter &e, ArrayRef<Tensor> parts, int64_t dimension, Axis joined) {
  Axes others;
  for (const Tensor &part : parts)
    others = join(others, without(part.term->axes, part.dims[dimension]));
  if (lengthsOf(others).size() > 1 || llvm::any_of(others, std::mem_fn(&Axis::isBatch)))
    return nullptr;
  auto stored = llvm::map_to_vector(parts, [&](const Tensor &part) { return e.store(part.term); });
  size_t largest = e.findLargest(stored);
  const Axes &dim = parts[largest].dims[dimension];
  Layout layout{Layout::Shared};
  if (stored[largest].kind() == Layout::Sequences) {
    layout = {Layout::Sequences, e.getRowAxes(stored[largest])};
    if (!within(layout.rows, dim).empty())
      return nullptr;
    if (lengthsOf(layout.rows) != lengthsOf(others))
      layout.rows = lengthsOf(others);
  }
  // The axes that the largest part has before the dimension stay before it.
  Axes before(ArrayRef(stored[largest].axes).take_until([&](Axis a) {
    return llvm::is_contained(dim, a);
  }));
  before = without(before, layout.rows);
  Axes after = without(others, join(layout.rows, before));
  layout.features.append(before.empty() ? 0 : 1, before);
  SmallVector<Value> values;
  for (auto [part, own] : llvm::zip_equal(parts, stored)) {
    Layout ofPart = layout;
    ofPart.features.push_back(join(part.dims[dimension], after));
    values.push_back(e.arrange(own, ofPart));
  }
  layout.features.push_back(join(joined, after));
  return e.load({graph::concat(e.b, values), layout.axes()});
}

Tensor concatenate(Emitter &e, ArrayRef<Tensor> given, int64_t givenDimension) {
  Alignment aligned;
  for (const Tensor &part : given)
    if (part.term && getSize(part.axes()).factor != 0)
      aligned.add(part);
  SmallVector<Tensor> &parts = aligned.tensors;
  if (parts.empty())
    throw badInput("a tensor is empty");
  int64_t dimension = parts[0].wrap(givenDimension);
  SmallVector<Term> starts{e.terms.literal(0)};
  for (size_t i = 0; i < parts.size(); ++i) {
    if (parts[i].rank() != parts[0].rank())
      throw badInput("its operands differ in their number of dimensions");
    for (int64_t other = 0; i > 0 && other < parts[0].rank(); ++other)
      if (other != dimension)
        aligned.match(0, other, i, other);
    starts.push_back(
        collectSizes(starts.back() + toTerm(e.terms, getSize(parts[i].dims[dimension]))));
  }
  Tensor result = parts[0];
  if (parts.size() == 1)
    return result;
  Axes &dim = result.dims[dimension] = createDim(e.terms, toSize(starts.back()));
  bool isKnown = llvm::all_of(parts, [](const Tensor &part) { return part.term->isKnown; });
  if (!isKnown && starts.back()->op == Op::Literal)
    if (Term columns = concatenateColumns(e, parts, dimension, dim[0]))
      return result.with(columns);
  Term index = e.terms.index(dim), chosen;
  for (size_t i = parts.size(); i-- > 0;) {
    Term own = indexDim(parts[i].term, parts[i].dims[dimension], index - starts[i]);
    chosen = chosen ? where(less(index, starts[i + 1]), own, chosen) : own;
  }
  return result.with(chosen);
}

Tensor replaceSlice(Call &c, const Tensor &x, int64_t dimension, const Bounds &bounds,
                    Tensor part) {
  Term extent = toTerm(c.terms, getSize(x.dims[dimension])), start = bounds.start;
  Term end = collectSizes(start + toTerm(c.terms, bounds.size) * bounds.step);
  bool reachesEnd = collectSizes(extent - end)->is(0);
  if (part.rank() != x.rank())
    throw badInput("its operands differ in their number of dimensions");
  if (start->is(0) && reachesEnd && bounds.step == 1)
    return part;
  if (extent->op == Op::Literal && bounds.step == 1)
    return concatenate(c.e,
                       {slice(x, dimension, start * 0, toSize(start)), part,
                        slice(x, dimension, end, toSize(extent - end))},
                       dimension);
  Alignment aligned;
  aligned.add(x);
  aligned.add(part);
  for (int64_t other = 0; other < x.rank(); ++other)
    if (other != dimension)
      aligned.match(0, other, 1, other);
  const Tensor &whole = aligned.tensors[0], &own = aligned.tensors[1];
  Term index = c.terms.index(whole.dims[dimension]), offset = index - start;
  Term isInside = negate(less(index, start));
  if (!reachesEnd)
    isInside = both(isInside, less(index, end));
  if (bounds.step > 1) {
    isInside = both(isInside, equal(offset % bounds.step, 0));
    offset = quotient(offset, bounds.step);
  }
  return whole.with(where(isInside, indexDim(own.term, own.dims[dimension], offset), whole.term));
}

Tensor selectAmong(Call &c, const Tensor &x, int64_t index) {
  if (index != 0 && index != -1)
    throw badInput("of `x[mask]`, Kiln can take only each sequence's first or last element");
  double direction = index == 0 ? -1 : 1;
  Term position = c.terms.index(x.dims[1]);
  Term chosen = maxOver(c.e, where(x.selection, position * direction, -1e9), x.dims[1]) * direction;
  Tensor element = select(x.with(x.term), 1, chosen);
  return element.with(where(less(absolute(chosen), 1e9), element.term, NAN));
}

namespace {

bool isInput(Term term) { return getPlainAxes(term) && term->source->input >= 0; }

/// Makes sure that an index lies in its dimension, where PyTorch would raise an error. The runtime
/// checks an input, and a position limits the length. Returns the test that remains.
Term checkIndex(Call &c, Term index, ArrayRef<Axis> dim) {
  Term size = toTerm(c.terms, getSize(dim)), yes = c.terms.literal(1);
  Findings &findings = c.e.findings;
  if (size->op != Op::Literal && index->isKnown)
    return yes;
  if (size->op == Op::Literal && isInput(index)) {
    int64_t &limit = findings.limits.try_emplace(index->source->input, INT32_MAX).first->second;
    limit = std::min(limit, countElements(dim));
    return yes;
  }
  auto fits = [&](int64_t length) {
    Range range = getRange(withoutPadding(index), length);
    return size->op == Op::Literal && range.low >= 0 && range.high < size->literal;
  };
  if (fits(c.terms.maxLength))
    return yes;
  if (!fits(2))
    return both(negate(less(index, 0)), less(index, size));
  int64_t tooLong = *llvm::partition_point(llvm::seq<int64_t>(2, c.terms.maxLength + 1), fits);
  findings.longest = std::min(findings.longest, tooLong - 1);
  return yes;
}

/// The element at an index, or NaN if there is none.
Term lookUp(Call &c, Term table, ArrayRef<Axis> dim, Term index) {
  // Rows of so many columns would be too many to number.
  constexpr int64_t maxGatheredColumns = 256;
  Term isValid = checkIndex(c, index, dim);
  bool isWide = !index->isKnown && lengthsOf(dim).empty() && c.e.count(dim) > maxGatheredColumns &&
                !lengthsOf(table->axes).empty();
  Term element = isWide ? sumOver(c.e, where(equal(c.terms.index(dim), index), table, 0), dim)
                        : indexDim(table, dim, index);
  return where(isValid, element, NAN);
}

Tensor embed(Call &c) {
  Alignment aligned;
  aligned.add(c.tensor("weight"));
  aligned.add(c.tensor("indices"));
  const Tensor &weight = aligned.tensors[0];
  Tensor result = aligned.tensors[1];
  int64_t paddingRow = c.integer("padding_idx", -1);
  if (weight.rank() != 2 || c.flag("scale_grad_by_freq"))
    throw badInput("Kiln has it only for a matrix, and without `scale_grad_by_freq`");
  Axes rows = llvm::filter_to_vector<4>(result.axes(), std::not_fn(&Axis::isBatch));
  Term index = result.term, table = weight.term->isKnown ? weight.term : c.e.realize(weight.term);
  result.dims.push_back(weight.dims[1]);
  if (table->isKnown || lengthsOf(rows).size() > 1) {
    if (paddingRow >= 0 && !table->isKnown && c.e.b.isForTraining())
      throw badInput("Kiln cannot train a table of relative positions that has a `padding_idx`");
    return result.with(lookUp(c, table, weight.dims[0], index));
  }
  Term isValid = checkIndex(c, index, weight.dims[0]);
  Stored stored = c.e.gather(indexDim(table, weight.dims[0], index), rows, paddingRow);
  c.e.placeOutput(stored.value, OpKind::Embedding);
  return result.with(where(isValid, c.e.load(stored), NAN));
}

Tensor gather(Call &c) {
  Tensor x = c.self(), index = c.tensor("index");
  int64_t dimension = x.wrap(c.integer("dim"));
  if (x.rank() != index.rank())
    throw badInput("its operands differ in their number of dimensions");
  for (int64_t other = 0; other < x.rank(); ++other)
    if (other != dimension)
      x = slice(x, other, c.terms.literal(0), getSize(index.dims[other]));
  Alignment aligned;
  aligned.add(index);
  aligned.add(x);
  for (int64_t other = 0; other < x.rank(); ++other)
    if (other != dimension)
      aligned.match(0, other, 1, other);
  const Tensor &result = aligned.tensors[0], &table = aligned.tensors[1];
  return result.with(lookUp(c, table.term, table.dims[dimension], result.term));
}

/// NumPy's indexing with tensors. A tensor without a term leaves its dimension whole.
Tensor indexWith(Call &c, const Tensor &given, ArrayRef<Tensor> all) {
  Alignment fresh;
  Tensor x = fresh.tensors[fresh.add(given)];
  auto isGiven = [](const Tensor &index) { return static_cast<bool>(index.term); };
  SmallVector<Tensor> indices = broadcast(llvm::filter_to_vector(all, isGiven));
  if (indices.empty() || all.size() > x.dims.size() ||
      llvm::is_contained(llvm::map_range(indices, std::mem_fn(&Tensor::type)),
                         OperandType::Boolean))
    throw badInput("the size of its result depends on a mask's elements");
  Tensor result = x;
  size_t first = llvm::find_if(all, isGiven) - all.begin(), next = indices.size();
  for (size_t dimension = all.size(); dimension-- > 0;) {
    if (!isGiven(all[dimension]))
      continue;
    Term index = indices[--next].term;
    if (!isInput(index) && getRange(index, c.terms.maxLength).low < 0)
      index = where(less(index, 0), index + toTerm(c.terms, getSize(x.dims[dimension])), index);
    result.term = lookUp(c, result.term, x.dims[dimension], index);
    result.dims.erase(result.dims.begin() + dimension);
  }
  bool areAdjacent = llvm::all_of(all.slice(first, indices.size()), isGiven);
  result.dims.insert(result.dims.begin() + (areAdjacent ? first : 0), indices[0].dims.begin(),
                     indices[0].dims.end());
  return result;
}

/// A mask over the leading dimensions of `x`, with the same axes as `x`.
SmallVector<Tensor> alignMask(const Tensor &x, Tensor mask) {
  mask.dims.resize(std::max(x.dims.size(), mask.dims.size()));
  return broadcast({x, mask});
}

bool isOneMask(ArrayRef<Tensor> indices) {
  return indices.size() == 1 && indices[0].term && indices[0].type == OperandType::Boolean;
}

Tensor index(Call &c) {
  SmallVector<Tensor> indices = c.tensors("indices");
  if (!isOneMask(indices) || indices[0].rank() != 2)
    return indexWith(c, c.self(), indices);
  SmallVector<Tensor> aligned = alignMask(c.self(), indices[0]);
  aligned[0].selection = aligned[1].term;
  return aligned[0];
}

Tensor indexOneDim(Call &c) {
  Tensor x = c.self();
  SmallVector<Tensor> indices(x.wrap(c.integer("dim")));
  indices.push_back(c.tensor("index"));
  return indexWith(c, x, indices);
}

/// `x[mask] = value`
Tensor assignWhere(Call &c) {
  SmallVector<Tensor> indices = c.tensors("indices");
  Tensor x = c.self(), value = c.tensor("values");
  if (!isOneMask(indices) || c.flag("accumulate") || value.rank() > x.rank() - indices[0].rank())
    throw badInput("Kiln has it only as `x[mask] = value`");
  SmallVector<Tensor> masked = alignMask(x, indices[0]);
  SmallVector<Tensor> all = broadcast({masked[0], masked[1], value});
  return all[0].with(where(all[1].term, all[2].term, all[0].term));
}

Tensor stack(Call &c) {
  int64_t dimension = c.integer("dim", 0);
  auto parts = llvm::map_to_vector(c.tensors("tensors"),
                                   [&](const Tensor &part) { return unsqueeze(part, dimension); });
  return concatenate(c.e, parts, dimension);
}

Tensor pad(Call &c) {
  Tensor x = c.self();
  SmallVector<int64_t> amounts = c.integers("pad");
  if (std::string mode = c.text("mode"); !mode.empty() && mode != "constant")
    throw badInput("Kiln pads only with a constant");
  Term value = c.tensor("value", 0).term;
  for (size_t i = 0; i + 1 < amounts.size(); i += 2) {
    int64_t dimension = x.wrap(-1 - static_cast<int64_t>(i / 2));
    int64_t cutBefore = std::max<int64_t>(-amounts[i], 0);
    Term kept = toTerm(c.terms, getSize(x.dims[dimension])) - cutBefore +
                std::min<int64_t>(amounts[i + 1], 0);
    SmallVector<Tensor> parts(3, x.with(value));
    parts[0].dims[dimension] = createDim(c.terms, {std::max<int64_t>(amounts[i], 0)});
    parts[1] = slice(x, dimension, c.terms.literal(cutBefore), toSize(kept));
    parts[2].dims[dimension] = createDim(c.terms, {std::max<int64_t>(amounts[i + 1], 0)});
    x = concatenate(c.e, parts, dimension);
  }
  return x;
}

Tensor oneHot(Call &c) {
  Tensor x = c.self();
  x.dims.push_back(createDim(c.terms, {c.integer("num_classes")}));
  return x.with(equal(x.term, c.terms.index(x.dims.back())));
}

} // namespace

void addIndexingRules(Rules &rules) {
  using enum Rule::Kind;
  rules.add("embedding", {Layer, embed});
  rules.add("gather", {Layer, gather});
  rules.add("index", {Layer, index});
  rules.add("index_select", {Layer, indexOneDim});
  rules.add("index_put", {Formula, assignWhere});
  rules.add("one_hot", {Formula, oneHot});
  rules.add("cat concat concatenate",
            {Formula,
             [](Call &c) { return concatenate(c.e, c.tensors("tensors"), c.integer("dim", 0)); }});
  rules.add("stack", {Formula, stack});
  rules.add("pad constant_pad_nd", {Formula, pad});
}

} // namespace kiln::aten
