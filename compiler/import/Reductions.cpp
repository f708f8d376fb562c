// Chooses the op for each reduction by the kinds of its axes.

#include "compiler/import/Reductions.h"

#include "compiler/import/Attention.h"
#include "compiler/import/Masks.h"

using namespace mlir;

namespace kiln::aten {

using graph::Reduction;
using pef::PortRole;

static void requireOneSequence(ArrayRef<Axis> axes) {
  if (llvm::any_of(axes, std::mem_fn(&Axis::isBatch)))
    throw mixesSequences();
}

static Term reduceStatic(Emitter &e, Term given, Reduction function, ArrayRef<Axis> axes) {
  if (lengthsOf(given->axes).size() > 1 && !axes.empty())
    throw badInput("it reduces the heads of attention's scores");
  Term term = axes.empty() ? given : e.unmask(given);
  Axes used = within(axes, term->axes);
  int64_t copies = function == Reduction::Sum ? e.count(without(axes, used)) : 1;
  if (used.empty())
    return given * copies;
  Stored stored = e.reduce(term, function, used);
  Term result = e.load(stored);
  if (function == Reduction::Sum) {
    result->source->summand = term;
    result->source->axes = stored.axes;
    result->source->summed = used;
  }
  if (Axes lengths = lengthsOf(stored.axes); !lengths.empty())
    if (getValueAtPadding(given, lengths[0]).isNegligible())
      result->source->atPadding = 0;
  return result * copies;
}

static Term reduceLength(Emitter &e, Term term, Reduction function, Axis axis) {
  bool isSum = function == Reduction::Sum;
  Range padding = getValueAtPadding(term, axis);
  if (isSum ? !padding.isNegligible() : padding.high > hiddenScore)
    e.notePadding("reduces over the padding");
  else
    e.findings.usesMask |= term->hasMask;
  term = e.unmask(term);
  Term count = isSum ? e.terms.size(axis.extent, Op::Count) : e.terms.literal(1);
  if (!term->uses(axis))
    return term * count;
  if (lengthsOf(term->axes).size() > 1)
    return reduceOverKeys(e, term, function, axis);
  Stored stored = e.store(term);
  Axes features = without(stored.axes, axis);
  Value rows = e.arrange(stored, {Layout::Sequences, {axis}, {features}});
  graph::RowsAttr space = graph::getRows(rows.getType());
  Value spans = e.describeSpace(space, PortRole::SpaceSpans);
  Value pooled = graph::PoolOp::create(e.b, e.getType({Layout::Sequences, {}, {features}}),
                                       isSum ? graph::Pooling::Mean : graph::Pooling::Max, rows,
                                       spans, e.describeSpace(space, PortRole::SpaceSequenceIds),
                                       /*mask=*/nullptr, e.count(axis));
  return e.load({pooled, features}) * count;
}

static Term reduce(Emitter &e, Term term, Reduction function, ArrayRef<Axis> axes) {
  requireOneSequence(axes);
  Axes lengths = lengthsOf(axes);
  for (Axis axis : llvm::reverse(lengths))
    term = reduceLength(e, term, function, axis);
  return reduceStatic(e, term, function, without(axes, lengths));
}

Term sumOver(Emitter &e, Term term, ArrayRef<Axis> axes) {
  return reduce(e, term, Reduction::Sum, axes);
}

Term meanOver(Emitter &e, Term term, ArrayRef<Axis> axes) {
  return sumOver(e, term, axes) / toTerm(e.terms, getSize(axes));
}

Term maxOver(Emitter &e, Term term, ArrayRef<Axis> axes) {
  return reduce(e, term, Reduction::Max, axes);
}

static Term applyLinear(Emitter &e, Term x, Term weight, ArrayRef<Axis> summed, Term bias) {
  Stored input = e.store(x), matrix = e.store(weight);
  Axes inputs = join(within(input.axes, summed), summed), outputs = without(matrix.axes, summed);
  Layout result{input.rowKind(), without(input.axes, summed), {outputs}};
  if (result.kind == Layout::Sequences && lengthsOf(result.rows).empty())
    e.findings.rowsPerSequence = std::max(e.findings.rowsPerSequence, e.count(result.rows));
  bool takesBias = bias && !isPerSequence(bias) && without(bias->axes, outputs).empty();
  Value rows = e.arrange(input, {result.kind, result.rows, {inputs}});
  Value columns = e.arrange(matrix, {Layout::Shared, {}, {outputs, inputs}});
  Value offsets =
      takesBias ? e.store(bias, {Layout::Shared, {}, {outputs}}) : e.b.getZeros(e.count(outputs));
  Value value = graph::LinearOp::create(e.b, e.getType(result), rows, columns, offsets);
  Term product = e.load({e.placeOutput(value, OpKind::Linear), result.axes()});
  return bias && !takesBias ? product + bias : product;
}

/// A linear layer for each head, as in a convolution with groups.
static Term applyByHeads(Emitter &e, Term x, Term weight, ArrayRef<Axis> summed) {
  Stored input = e.store(x);
  Axes heads = without(within(x->axes, weight->axes), summed);
  Axes outputs = without(weight->axes, x->axes), features = join(heads, summed);
  Layout result{Layout::Sequences, without(input.axes, features), {heads, outputs}};
  auto shape = graph::HeadsAttr::get(e.b.getContext(), e.count(heads), e.count(summed),
                                     e.count(outputs), /*causal=*/false, /*window=*/std::nullopt,
                                     /*group=*/1);
  Value rows = e.arrange(input, {Layout::Sequences, result.rows, {features}});
  Value keys = e.store(weight, {Layout::Fixed, outputs, {features}});
  Value value = graph::ScoresOp::create(e.b, e.getType(result), rows, keys, /*spans=*/nullptr,
                                        /*mask=*/nullptr, /*column_spans=*/nullptr, shape,
                                        e.b.getF32FloatAttr(1));
  return e.load({e.place(value, OpKind::Attention), result.axes()});
}

/// The product as an op on matrices, or null if it has none of their forms.
static Term multiplyMatrices(Emitter &e, Term left, Term right, ArrayRef<Axis> summed) {
  if (!isPerSequence(right)) {
    bool hasOutputs = !without(right->axes, left->axes).empty();
    return isPerSequence(left) && hasOutputs ? applyByHeads(e, left, right, summed) : nullptr;
  }
  if (Term result = multiplyByValues(e, left, right, summed))
    return result;
  if (Term result = multiplyByValues(e, right, left, summed))
    return result;
  return lengthsOf(summed).empty() ? multiplyByKeys(e, left, right, summed) : nullptr;
}

Term contract(Emitter &e, Term left, Term right, ArrayRef<Axis> summed, Term bias) {
  requireOneSequence(summed);
  if (!isPerSequence(left) && isPerSequence(right))
    std::swap(left, right);
  Axes common = within(left->axes, right->axes);
  Term result;
  if (!summed.empty() && without(summed, common).empty()) {
    if (!isPerSequence(right) && common.size() == summed.size())
      return applyLinear(e, left, right, summed, bias);
    result = multiplyMatrices(e, left, right, summed);
  }
  if (!result)
    result = sumOver(e, left * right, summed);
  return bias ? result + bias : result;
}

Term softmax(Emitter &e, Term term, ArrayRef<Axis> dim) {
  requireOneSequence(dim);
  if (Term weights = dim.empty() ? e.terms.literal(1) : softmaxOverKeys(e, term, dim))
    return weights;
  Axes lengths = lengthsOf(dim);
  if (lengths.empty()) {
    Stored input = e.store(term);
    Axes others = without(input.axes, dim), rows = e.getRowAxes(input);
    if (!within(rows, dim).empty() || input.kind() == Layout::Shared)
      rows = input.kind() == Layout::Sequences ? lengthsOf(others) : others;
    Layout layout{input.rowKind(), rows, {without(others, rows), Axes(dim)}};
    llvm::erase(layout.features, Axes());
    Value value = graph::SoftmaxOp::create(e.b, e.arrange(input, layout));
    return e.load({e.placeOutput(value, OpKind::Activation), layout.axes()});
  }
  bool hidesPadding = getValueAtPadding(term, lengths[0]).high <= hiddenScore;
  Term greatest = maxOver(e, term, dim);
  // Past a sequence's end, a score may exceed the greatest.
  Term weights = e.realize(exponential(minimum(term - greatest, 0)));
  if (hidesPadding && weights->source)
    weights->source->atPadding = 0;
  return weights / sumOver(e, weights, dim);
}

Term cumulativeSum(Emitter &e, Term term, ArrayRef<Axis> dim) {
  requireOneSequence(dim);
  term = e.unmask(term);
  if (within(dim, term->axes).empty())
    return term * (e.terms.index(dim) + 1);
  if (lengthsOf(dim).empty()) {
    Axis other = e.terms.createAxis(e.count(dim));
    Term earlier = negate(less(e.terms.index(dim), e.terms.index(other)));
    return contract(e, indexDim(term, dim, e.terms.index(other)), earlier, other);
  }
  if (dim.size() > 1 || lengthsOf(term->axes).size() > 1)
    throw badInput("it sums along a dimension that is more than the length");
  Stored stored = e.store(term);
  Layout layout{Layout::Sequences, Axes(dim), {without(stored.axes, dim)}};
  Value rows = e.arrange(stored, layout);
  graph::RowsAttr space = graph::getRows(rows.getType());
  Value spans = e.describeSpace(space, PortRole::SpaceSpans);
  Value sums =
      graph::ScanOp::create(e.b, rows, spans, e.describeSpace(space, PortRole::SpaceSequenceIds),
                            /*mask=*/nullptr, e.count(dim));
  Term result = e.load({sums, layout.axes()});
  Range each = getRange(term, e.terms.maxLength);
  auto bound = [&](int64_t length) {
    auto count = static_cast<double>(std::max<int64_t>(dim[0].extent.at(length), 1));
    return Range{std::min(each.low, each.low * count), std::max(each.high, each.high * count)};
  };
  result->source->shortest = bound(1);
  result->source->longest = bound(e.terms.maxLength);
  return result;
}

} // namespace kiln::aten
