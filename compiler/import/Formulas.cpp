// Stores a term as one elementwise op or reduction. Its operands are what it loads, the positions
// and lengths that it uses, and a table for each part that is a constant.

#include "compiler/import/Attention.h"
#include "compiler/import/Idioms.h"

using namespace mlir;

namespace kiln::aten {

using graph::Expr;

bool isPerSequence(Term term) {
  auto varies = [](Term part) {
    const Source *source = part->source;
    return source && (source->input >= 0 ||
                      (source->value && Stored{source->value}.kind() == Layout::Sequences));
  };
  return term->hasSize || !lengthsOf(term->axes).empty() || !findSubterms(term, varies).empty();
}

Range getValueAtPadding(Term term, Axis axis) {
  Terms &terms = *term->terms;
  Term general = rewrite(term, [&](Term part) -> Term {
    if (part->op != Op::Load || part->isKnown)
      return part->isKnown ? part : nullptr;
    auto last = llvm::find_if(llvm::reverse(part->operands),
                              [](Term one) { return !lengthsOf(one->axes).empty(); });
    bool isPadding = last != part->operands.rend() && *last == terms.index(axis);
    return isPadding && part->source->atPadding ? terms.literal(*part->source->atPadding)
                                                : terms.anyElementOf(part);
  });
  Range range{infinity, -infinity};
  constexpr int64_t real = 3, samples = 4;
  Point point;
  point.real = real * axis.extent.divisor - axis.extent.offset;
  point.length = point.real + samples * axis.extent.divisor;
  for (int64_t sample = 0; sample < samples; ++sample) {
    for (Axis other : general->axes) {
      int64_t index = (other.extent.size - 1) * sample / (samples - 1);
      point.coordinates[other.id] = index;
    }
    point.coordinates[axis.id] = real + sample;
    Range own = getRange(general, point);
    range = {std::min(range.low, own.low), std::max(range.high, own.high)};
  }
  return range;
}

Term Emitter::unmask(Term term) {
  for (Term test : findSubterms(term, [](Term part) { return part->op == Op::IsReal; }))
    if (Term at = test->operands[0]; !at->is(0) && (!at->isKnown || lengthsOf(at->axes).empty()))
      notePadding("reads the mask at a position that may be padding");
  return withoutPadding(term);
}

/// The result is exact, and has no gradient because it passes through an integer.
static Expr computeFloor(Expr x) {
  Builder &b = x.getBuilder();
  Expr small = clamp(x, -0x1p30, 0x1p30);
  Expr whole = small.convert(b.getI32Type()).convert(b.getF32Type());
  return select(equal(small, x), select(x < whole, whole - 1.0, whole), x);
}

static Expr computeOp(Op op, ArrayRef<Expr> x) {
  switch (op) {
  case Op::Add:
    return x[0] + x[1];
  case Op::Sub:
    return x[0] - x[1];
  case Op::Mul:
    return x[0] * x[1];
  case Op::Div:
    return x[0] / x[1];
  case Op::Min:
    return min(x[0], x[1]);
  case Op::Max:
    return max(x[0], x[1]);
  case Op::Less:
    return select(x[0] < x[1], 1.0, 0.0);
  case Op::Equal:
    return select(equal(x[0], x[1]), 1.0, 0.0);
  case Op::Select:
    return select(equal(x[0], 0.0), x[2], x[1]);
  case Op::Quotient:
    return computeFloor(x[0] / x[1]);
  case Op::Remainder:
    return x[0] - x[1] * computeFloor(x[0] / x[1]);
  case Op::Floor:
    return computeFloor(x[0]);
  case Op::Exp:
    return exp(x[0]);
  case Op::Log:
    return log(x[0]);
  case Op::Sqrt:
    return sqrt(x[0]);
  case Op::Erf:
    return erf(x[0]);
  case Op::Sin:
    return sin(x[0]);
  case Op::Cos:
    return cos(x[0]);
  default:
    llvm_unreachable("every other term is an operand");
  }
}

Expr Emitter::compute(Term term, ArrayRef<Term> operands, ArrayRef<Expr> elements) {
  std::map<Term, Expr> values;
  for (auto [operand, element] : llvm::zip_equal(operands, elements))
    values.emplace(operand, element.convert(b.getF32Type()));
  auto get = [&](auto &self, Term part) -> Expr {
    if (part->op == Op::Literal)
      return part->literal;
    if (auto found = values.find(part); found != values.end())
      return found->second;
    auto x = llvm::map_to_vector(part->operands, [&](Term one) { return self(self, one); });
    return values.emplace(part, computeOp(part->op, x)).first->second;
  };
  return get(get, term);
}

static bool isOperand(Term term) {
  // A larger table would take longer to read than its formula takes to compute.
  constexpr int64_t maxTabulated = 1 << 16;
  bool isTable = term->isKnown && !term->hasSize &&
                 llvm::all_of(term->axes, std::mem_fn(&Axis::isStatic)) &&
                 countElements(term->axes) <= maxTabulated;
  return term->op != Op::Literal && (isTable || term->operands.empty() || term->op == Op::Load);
}

Stored Emitter::storeOperand(Term operand) {
  if (operand->axis.isBatch() || llvm::any_of(operand->axes, std::mem_fn(&Axis::isBatch)))
    throw mixesSequences();
  if (operand->op == Op::Size)
    notePadding("uses the length with its padding");
  if (operand->op == Op::Size || operand->op == Op::Count) {
    graph::RowsAttr space = getSpace(Layout::Sequences, operand->axis);
    return store(getSpan(space, /*end=*/true) - getSpan(space, /*end=*/false));
  }
  if (operand->op == Op::Index && operand->axis.isLength()) {
    graph::RowsAttr space = getSpace(Layout::Sequences, operand->axis);
    return resolve(load({describeSpace(space, pef::PortRole::SpacePositions), operand->axes}));
  }
  if (!operand->isKnown || operand->hasSize || !lengthsOf(operand->axes).empty())
    return resolve(operand);
  std::vector<float> elements = tabulate(operand, operand->axes);
  auto type = RankedTensorType::get(std::ssize(elements), b.getF32Type());
  return {graph::ConstantOp::create(b, DenseElementsAttr::get(type, ArrayRef(elements))),
          operand->axes};
}

namespace {

/// The layouts of a formula and of its operands. The formula follows its largest operand, and its
/// features are cut wherever another operand needs a dimension to broadcast along.
struct FormulaLayout {
  FormulaLayout(const Emitter &e, ArrayRef<Stored> operands, ArrayRef<Axis> reduced) {
    const Stored &largest = operands[e.findLargest(operands)];
    Axes all = largest.axes;
    for (const Stored &operand : operands)
      all = join(all, operand.axes);
    Axes lengths = lengthsOf(all), kept = without(all, reduced);
    result = {largest.kind(), e.getRowAxes(largest)};
    if (!within(result.rows, reduced).empty() || lengthsOf(result.rows) != lengths)
      result.rows = lengths;
    if (!reduced.empty() && result.kind == Layout::Shared)
      result = {Layout::Fixed, kept};
    features = join(without(kept, result.rows), within(all, reduced));

    std::set<size_t> cuts{0, features.size() - reduced.size(), features.size()};
    // Threads share out the first dimension.
    if (result.kind == Layout::Shared && !features.empty())
      cuts.insert(1);
    for (const Stored &operand : operands)
      cuts.insert(findCut(operand));
    for (auto [first, end] : llvm::zip(cuts, llvm::drop_begin(cuts)))
      result.features.emplace_back(ArrayRef(features).slice(first, end - first));
  }

  bool hasRows(const Stored &operand) const {
    return operand.kind() == Layout::Sequences || !within(operand.axes, result.rows).empty();
  }

  /// An operand with rows has the features before its cut, and any other those after it.
  size_t findCut(const Stored &operand) const {
    auto isUsed = [&](Axis axis) { return llvm::is_contained(operand.axes, axis); };
    return hasRows(operand) ? features.rend() - llvm::find_if(llvm::reverse(features), isUsed)
                            : llvm::find_if(features, isUsed) - features.begin();
  }

  Layout getLayout(const Stored &operand) const {
    Layout layout = hasRows(operand) ? Layout{result.kind, result.rows} : Layout{Layout::Shared};
    size_t first = 0;
    for (const Axes &dim : result.features) {
      if (hasRows(operand) == (first < findCut(operand)))
        layout.features.push_back(dim);
      first += dim.size();
    }
    return layout;
  }

  Layout result;
  Axes features;
};

} // namespace

Stored Emitter::storeFormula(Term term, std::optional<graph::Reduction> function,
                             ArrayRef<Axis> reduced) {
  SmallVector<Term> operands = findSubterms(term, isOperand);
  auto stored = llvm::map_to_vector(operands, [&](Term one) { return storeOperand(one); });
  if (!function && operands[0] == term)
    return stored[0];
  FormulaLayout layout(*this, stored, reduced);
  RankedTensorType type = getType(layout.result);
  auto inputs = llvm::map_to_vector(
      stored, [&](const Stored &one) { return arrange(one, layout.getLayout(one)); });
  auto formula = [&](ArrayRef<Expr> x) { return compute(term, operands, x); };
  auto isWhole = [&](Value input) { return input.getType() == type; };

  if (function) {
    auto reduceLast = function == graph::Reduction::Sum ? graph::sumLast : graph::maxLast;
    Axes axes = without(layout.result.axes(), reduced);
    auto *whole = llvm::find_if(inputs, isWhole);
    if (whole == inputs.end())
      return {reduceLast(b, graph::map(b, type, inputs, formula), graph::itself), axes};
    std::swap(operands[0], operands[whole - inputs.begin()]);
    std::swap(inputs[0], *whole);
    return {reduceLast(b, inputs, formula), axes};
  }
  if (term->op == Op::Add && term->operands == ArrayRef(operands) && llvm::all_of(inputs, isWhole))
    return {placeOutput(graph::AddOp::create(b, inputs[0], inputs[1]), OpKind::Add),
            layout.result.axes()};
  Value value = graph::map(b, type, inputs, formula);
  auto isCurved = [](Term part) { return part->op == Op::Exp || part->op == Op::Erf; };
  return {findSubterms(term, isCurved).empty() ? value : place(value, OpKind::Activation),
          layout.result.axes()};
}

Stored Emitter::store(Term term) {
  term = unmask(term);
  if (term->op == Op::Literal) {
    Type scalar = RankedTensorType::get({}, b.getF32Type());
    return {graph::map(b, scalar, {}, [&](ArrayRef<Expr>) { return term->literal; }), {}};
  }
  if (lengthsOf(term->axes).size() > 1 && (!getPlainAxes(term) || term->isKnown))
    return storePairs(*this, term);
  if (std::optional<Stored> known = storeIdiom(*this, term))
    return *known;
  return storeFormula(term, std::nullopt, {});
}

Stored Emitter::reduce(Term term, graph::Reduction function, ArrayRef<Axis> axes) {
  return storeFormula(term, function, axes);
}

Term Emitter::realize(Term term) {
  if (getPlainAxes(term))
    return term;
  Stored stored = store(term);
  Term element = load(stored);
  Source &source = *element->source;
  if (Axes lengths = lengthsOf(stored.axes); !lengths.empty())
    if (Range padding = getValueAtPadding(term, lengths.back()); padding.low == padding.high) {
      source.atPadding = padding.low;
      findings.usesMask |= term->hasMask;
    }
  source.shortest = getRange(term, 1);
  source.longest = getRange(term, terms.maxLength);
  return element;
}

} // namespace kiln::aten
