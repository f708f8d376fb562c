// Turns a load into a view of its source where the coordinates allow, into slices where they are
// evenly spaced, and otherwise into a gather of rows.

#include "compiler/import/Emitter.h"

using namespace mlir;

namespace kiln::aten {

Term Emitter::load(const Stored &stored) {
  Source &source = terms.createSource();
  source.value = stored.value;
  return terms.load(source, stored.axes);
}

/// Positions and constants become formulas, which fold further than a table does.
Term Emitter::createTable(std::vector<float> elements, ArrayRef<Axis> axes) {
  if (elements.empty())
    return terms.literal(0);
  terms.spend(std::ssize(elements));
  auto [least, greatest] = std::ranges::minmax(elements);
  if (least == greatest && llvm::all_equal(elements))
    return terms.literal(least);
  if (axes.size() == 1 && llvm::all_of(llvm::enumerate(elements), [](auto element) {
        return element.value() == static_cast<float>(element.index());
      }))
    return terms.index(axes[0]);
  Source &source = terms.createSource();
  source.elements = std::move(elements);
  source.longest = {least, greatest};
  source.create = [this, &source]() -> Value {
    auto type = RankedTensorType::get(std::ssize(source.elements), b.getF32Type());
    return graph::ConstantOp::create(b, DenseElementsAttr::get(type, ArrayRef(source.elements)));
  };
  return terms.load(source, axes);
}

Term Emitter::getSpan(graph::RowsAttr space, bool end) {
  Value spans = describeSpace(space, pef::PortRole::SpaceSpans);
  Value rows = graph::sumLast(b, spans, [&](ArrayRef<graph::Expr> x) {
    return select(equal(graph::getIndex(x[0], 1), end), x[0].convert(b.getF32Type()), 0.0);
  });
  return load({rows, {}});
}

/// The load's source, with an axis for each of its coordinates.
Stored Emitter::getWhole(Term load) {
  Source &source = *load->source;
  if (!source.value)
    source.value = source.create();
  if (auto type = cast<RankedTensorType>(source.value.getType()); !type.getElementType().isF32())
    source.value =
        graph::map(b, type.clone(b.getF32Type()), source.value,
                   [&](ArrayRef<graph::Expr> x) { return x[0].convert(b.getF32Type()); });
  return {source.value,
          llvm::map_to_vector<4>(load->shape, [&](Extent one) { return terms.createAxis(one); })};
}

static bool isPlain(Term coordinate, Extent extent) {
  return coordinate->op == Op::Index && coordinate->axis.extent == extent;
}

std::optional<Stored> Emitter::slice(Term load) {
  Stored whole = getWhole(load);
  size_t first = !whole.axes.empty() && whole.axes[0].isLength() ? 1 : 0;
  Term flat = terms.literal(0);
  for (auto [i, coordinate, extent] : llvm::enumerate(load->operands, load->shape)) {
    Range range = getRange(coordinate, terms.maxLength);
    bool isStatic = extent.kind == Extent::Static && lengthsOf(coordinate->axes).empty();
    if (!isPlain(coordinate, extent) &&
        (!isStatic || range.low < 0 || range.high >= static_cast<double>(extent.size)))
      return std::nullopt;
    if (i >= first)
      flat = flat * extent.at(terms.maxLength) + coordinate;
  }
  LinearForm form = getLinearForm(flat);
  auto steps = form.factors.takeVector();
  llvm::sort(steps, [](auto a, auto b) { return a.second > b.second; });

  // Each step gives one dimension of the source, of which the load takes a range.
  struct Cut {
    int64_t outer, extent, inner, start, size;
  };
  SmallVector<Cut> cuts;
  Stored result{whole.value, {}};
  if (first == 1)
    result.axes.push_back(load->operands[0]->axis);
  Axes rows = whole.kind() == Layout::Sequences ? getRowAxes(whole) : Axes();
  int64_t rowCount = count(ArrayRef(rows).drop_front(first));
  int64_t outer = 1, rest = count(ArrayRef(whole.axes).drop_front(first));
  steps.emplace_back(nullptr, 1);
  for (auto [term, factor] : steps) {
    auto stride = static_cast<int64_t>(factor);
    if ((term && (term->op != Op::Index || llvm::is_contained(result.axes, term->axis))) ||
        stride < 1 || static_cast<double>(stride) != factor || rest % stride != 0)
      return std::nullopt;
    int64_t extent = rest / stride, start = static_cast<int64_t>(form.constant) / stride % extent;
    int64_t size = term ? count(term->axis) : 1;
    if (start + size > extent || (size < extent && outer % rowCount != 0))
      return std::nullopt;
    if (size < extent)
      cuts.push_back({outer / rowCount, extent, stride, start, size});
    if (term)
      result.axes.push_back(term->axis);
    outer *= size;
    rest = stride;
  }
  for (Cut cut : cuts) {
    SmallVector<int64_t> shape(cut.outer > 1 ? 1 : 0, cut.outer);
    shape.push_back(cut.extent * cut.inner);
    Type type = whole.kind() == Layout::Sequences
                    ? graph::getRowsType(getSpace(whole.kind(), rows), shape, b.getF32Type())
                    : RankedTensorType::get(shape, b.getF32Type());
    result.value =
        graph::slice(b, reshape(result.value, type), cut.start * cut.inner, cut.size * cut.inner);
  }
  return result;
}

Stored Emitter::gather(Term load, ArrayRef<Axis> alsoRows, int64_t paddingRow) {
  Stored whole = getWhole(load);
  // The coordinates from `indexed` on are the columns, which are copied as they are.
  size_t indexed = load->operands.size();
  auto isColumn = [&](size_t i) {
    Term own = load->operands[i];
    auto uses = [&](Term other) { return other->uses(own->axis); };
    return isPlain(own, load->shape[i]) && own->axis.isStatic() &&
           llvm::count_if(load->operands, uses) == 1 && !llvm::is_contained(alsoRows, own->axis);
  };
  while (indexed > 0 && isColumn(indexed - 1))
    --indexed;
  Axes tableRows(ArrayRef(whole.axes).take_front(indexed)), rows(alsoRows);
  Layout table{whole.kind(), tableRows, {without(whole.axes, tableRows)}};
  Term row = terms.literal(0);
  for (size_t i = 0; i < indexed; ++i) {
    Term coordinate = load->operands[i], size = terms.size(load->shape[i], Op::Count);
    if (!isPlain(coordinate, load->shape[i])) {
      bool followsPosition = coordinate->isKnown && !lengthsOf(coordinate->axes).empty();
      if (load->shape[i].kind == Extent::Length && !followsPosition && !coordinate->is(0))
        notePadding("reads a position that may be padding");
      // NaN becomes zero too.
      coordinate = where(less(0, coordinate), minimum(coordinate, size - 1), 0);
    }
    row = row * size + coordinate;
    rows = join(rows, load->operands[i]->axes);
  }
  int64_t rowBound = count(tableRows);
  if (table.kind == Layout::Sequences) {
    graph::RowsAttr space = getSpace(table.kind, tableRows);
    row = row + getSpan(space, /*end=*/false);
    rowBound = space.getBound();
  } else {
    table = {Layout::Shared, {}, {tableRows, table.features[0]}};
  }
  if (static_cast<double>(rowBound) > largestExactInteger)
    throw badInput("it selects among more than {} rows", largestExactInteger);

  rows = join(lengthsOf(rows), rows);
  Layout result{isPerSequence(row) || !lengthsOf(rows).empty() ? Layout::Sequences : Layout::Fixed,
                rows};
  Value numbers = store(row, result);
  Value indices = graph::map(b, getType(result).clone(b.getI32Type()), numbers,
                             [&](ArrayRef<graph::Expr> x) { return x[0].convert(b.getI32Type()); });
  Axes &columns = result.features.emplace_back();
  for (Term coordinate : ArrayRef(load->operands).drop_front(indexed))
    columns.push_back(coordinate->axis);
  return {graph::GatherOp::create(b, getType(result), arrange(whole, table), indices,
                                  paddingRow < 0 ? nullptr : b.getI64IntegerAttr(paddingRow)),
          result.axes()};
}

Stored Emitter::resolve(Term load) {
  if (std::optional<Axes> axes = getPlainAxes(load))
    return {getWhole(load).value, *axes};
  std::optional<Stored> sliced = slice(load);
  return sliced ? *sliced : gather(load);
}

} // namespace kiln::aten
