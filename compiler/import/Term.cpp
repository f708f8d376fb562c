// Builds, simplifies and rewrites terms.

#include "compiler/import/Term.h"

#include "compiler/import/Program.h"

namespace kiln::aten {

/// Bounds the depth of every recursion over a term, and the time of one evaluation.
static constexpr int64_t maxWeight = 4000;
/// Some ten seconds. A model of a hundred layers with 8,192 positions takes a hundredth of it.
static constexpr int64_t maxSteps = 2'000'000'000;
static constexpr int64_t stepsPerNode = 400;

Axes join(ArrayRef<Axis> first, ArrayRef<Axis> second) {
  Axes all(first);
  for (Axis axis : second)
    if (!llvm::is_contained(all, axis))
      all.push_back(axis);
  return all;
}

Axes without(ArrayRef<Axis> axes, ArrayRef<Axis> removed) {
  return llvm::filter_to_vector<4>(axes, [&](Axis a) { return !llvm::is_contained(removed, a); });
}

Axes within(ArrayRef<Axis> axes, ArrayRef<Axis> kept) { return without(axes, without(axes, kept)); }

Axes lengthsOf(ArrayRef<Axis> axes) {
  return llvm::filter_to_vector<4>(axes, std::mem_fn(&Axis::isLength));
}

int64_t countElements(ArrayRef<Axis> axes, int64_t length) {
  double count = 1;
  for (Axis axis : axes)
    count *= static_cast<double>(axis.extent.at(length));
  if (count > maxElements)
    throw badInput("a tensor would have more than {} elements", maxElements);
  return static_cast<int64_t>(count);
}

void Terms::spend(int64_t steps) {
  spent += steps;
  if (spent > maxSteps)
    throw badInput("the model's masks and constants take too long to compute");
}

Term Terms::intern(TermNode node) {
  spend(stepsPerNode);
  Key key{node.op,
          std::bit_cast<uint64_t>(node.literal),
          node.axis.id,
          node.axis.extent,
          node.source,
          {node.operands.begin(), node.operands.end()},
          {node.shape.begin(), node.shape.end()}};
  if (auto found = nodes.find(key); found != nodes.end())
    return &found->second;
  for (Term operand : node.operands) {
    node.axes = join(node.axes, operand->axes);
    node.isKnown &= operand->isKnown;
    node.hasSize |= operand->hasSize;
    node.hasMask |= operand->hasMask;
    node.hasLoad |= operand->hasLoad;
    node.weight += operand->weight;
  }
  if (node.weight > maxWeight)
    throw badInput("a mask or an index takes more than {} operations for each element", maxWeight);
  return &nodes.emplace(std::move(key), std::move(node)).first->second;
}

Term Terms::literal(double value) {
  return intern({.terms = this, .op = Op::Literal, .literal = value == 0 ? 0 : value});
}

Term Terms::index(Axis axis) {
  return intern({.terms = this, .op = Op::Index, .axis = axis, .axes = {axis}});
}

Term Terms::index(ArrayRef<Axis> axes) {
  Term flat = literal(0);
  for (Axis axis : axes)
    flat = flat * size(axis.extent) + index(axis);
  return flat;
}

Term Terms::size(Extent extent, Op op) {
  if (extent.kind == Extent::Static)
    return literal(static_cast<double>(extent.size));
  return intern({.terms = this, .op = op, .axis = {0, extent}, .hasSize = true});
}

/// If `coordinate` is the row-major index of several axes that cover `extent`, those axes.
static Axes findDigits(Term coordinate, Extent extent) {
  LinearForm form = getLinearForm(coordinate);
  auto factors = form.factors.takeVector();
  llvm::sort(factors, llvm::less_second());
  Axes digits;
  double stride = 1;
  for (auto [term, factor] : factors) {
    if (term->op != Op::Index || !term->axis.isStatic() || factor != stride)
      return {};
    digits.insert(digits.begin(), term->axis);
    stride *= static_cast<double>(term->axis.extent.size);
  }
  return form.constant == 0 && extent == Extent{Extent::Static, static_cast<int64_t>(stride)}
             ? digits
             : Axes();
}

/// The shape follows the coordinates, so that a reshaped source is still a plain load: (i / n, i %
/// n) becomes i, and i · n + j becomes (i, j).
Term Terms::load(Source &source, ArrayRef<Extent> shape, ArrayRef<Term> coordinates) {
  SmallVector<std::pair<Extent, Term>> merged;
  for (auto [extent, coordinate] : llvm::reverse(llvm::zip_equal(shape, coordinates))) {
    if (extent == Extent())
      continue;
    if (!merged.empty() && extent.kind == Extent::Static) {
      auto &[inner, low] = merged.back();
      bool isDigit = inner.kind == Extent::Static && low->op == Op::Remainder &&
                     low->operands[1]->is(static_cast<double>(inner.size));
      Term high = isDigit ? quotient(low->operands[0], inner.size) : Term();
      if (high && (coordinate == high || coordinate == high % extent.size)) {
        inner.size *= extent.size;
        low = coordinate == high ? low->operands[0] : low->operands[0] % inner.size;
        continue;
      }
    }
    merged.emplace_back(extent, coordinate);
  }
  TermNode node{.terms = this, .op = Op::Load, .source = &source};
  node.isKnown = !source.elements.empty();
  node.hasLoad = true;
  for (auto [extent, coordinate] : llvm::reverse(merged)) {
    Axes digits = findDigits(coordinate, extent);
    for (Axis digit : digits) {
      node.shape.push_back(digit.extent);
      node.operands.push_back(index(digit));
    }
    if (digits.empty()) {
      node.shape.push_back(extent);
      node.operands.push_back(coordinate);
    }
  }
  Term element = intern(std::move(node));
  bool isConstant = element->isKnown && element->axes.empty() && !element->hasSize;
  return isConstant && !element->hasMask ? literal(evaluate(element, {})) : element;
}

Term Terms::load(Source &source, ArrayRef<Axis> axes) {
  return load(source, llvm::map_to_vector(axes, [](Axis axis) { return axis.extent; }),
              llvm::map_to_vector(axes, [&](Axis axis) { return index(axis); }));
}

Term Terms::anyElementOf(Term element) {
  constexpr double usualMagnitude = 50;
  Range range = element->source->longest;
  if (range.low == -infinity && range.high == infinity)
    range = {-usualMagnitude, usualMagnitude};
  Source &source = standIns[{range.low, range.high}];
  source.shortest = source.longest = range;
  return load(source, {});
}

static bool isTest(Term term) {
  return term->op == Op::Less || term->op == Op::Equal || term->op == Op::IsReal;
}

/// Returns null if no rule applies.
Term Terms::simplify(Op op, ArrayRef<Term> operands) {
  Term a = operands.front(), b = operands.back();
  switch (op) {
  case Op::Add:
    return a->is(0) ? b : b->is(0) ? a : nullptr;
  case Op::Sub:
    return b->is(0) ? a : a == b && a->isKnown ? literal(0) : nullptr;
  case Op::Mul:
    if ((a->is(0) && b->isKnown) || (b->is(0) && a->isKnown))
      return literal(0);
    return a->is(1) ? b : b->is(1) ? a : nullptr;
  case Op::Div:
    return b->is(1) ? a : nullptr;
  case Op::Select:
    if (a->op == Op::Literal || operands[1] == b)
      return a->is(0) ? b : operands[1];
    return isTest(a) && operands[1]->is(1) && b->is(0) ? a : nullptr;
  default:
    break;
  }
  if (operands.size() != 2 || !a->isKnown || !b->isKnown)
    return nullptr;
  Range left = getRange(a, maxLength), right = getRange(b, maxLength);
  if (op == Op::Less && (left.high < right.low || left.low >= right.high))
    return literal(left.high < right.low);
  if ((op == Op::Min || op == Op::Max) && (left.high <= right.low || right.high <= left.low))
    return (op == Op::Min) == (left.high <= right.low) ? a : b;
  if (op == Op::Remainder && left.low >= 0 && left.high < right.low)
    return a;
  if (op != Op::Quotient || b->op != Op::Literal)
    return nullptr;
  if (b->is(1) && a->op == Op::Index)
    return a;
  bool isNested = a->op == Op::Quotient && a->operands[1]->op == Op::Literal &&
                  a->operands[1]->literal >= 1 && b->literal >= 1 &&
                  b->literal == std::floor(b->literal);
  return isNested ? quotient(a->operands[0], a->operands[1] * b) : nullptr;
}

Term Terms::apply(Op op, ArrayRef<Term> operands) {
  if (Term simpler = simplify(op, operands))
    return simpler;
  Term term = intern({.terms = this,
                      .op = op,
                      .operands = SmallVector<Term, 3>(operands),
                      .hasMask = op == Op::IsReal});
  auto isLiteral = [](Term operand) { return operand->op == Op::Literal; };
  return op != Op::IsReal && llvm::all_of(operands, isLiteral) ? literal(evaluate(term, {})) : term;
}

Term apply(Op op, ArrayRef<TermLike> operands) {
  Terms &terms = *llvm::find_if(operands, [](TermLike x) { return x.term.get(); })->term->terms;
  return terms.apply(op, llvm::map_to_vector(operands, [&](TermLike operand) {
                       return operand.term ? operand.term : terms.literal(operand.number);
                     }));
}

static Term rewrite(Term term, llvm::function_ref<Term(Term)> replace,
                    llvm::DenseMap<const TermNode *, Term> &done) {
  if (Term known = done.lookup(term.get()))
    return known;
  Term result = replace(term);
  if (!result) {
    auto operands = llvm::map_to_vector<3>(
        term->operands, [&](Term operand) { return rewrite(operand, replace, done); });
    result = operands == term->operands ? term
             : term->op == Op::Load     ? term->terms->load(*term->source, term->shape, operands)
                                        : term->terms->apply(term->op, operands);
  }
  return done[term.get()] = result;
}

Term rewrite(Term term, llvm::function_ref<Term(Term)> replace) {
  llvm::DenseMap<const TermNode *, Term> done;
  return rewrite(term, replace, done);
}

Term substitute(Term term, const llvm::SmallDenseMap<int, Term> &coordinates) {
  return rewrite(term, [&](Term part) {
    return part->axes.empty()      ? part
           : part->op == Op::Index ? coordinates.lookup(part->axis.id)
                                   : nullptr;
  });
}

Term withoutPadding(Term term) {
  return rewrite(term, [](Term part) {
    return !part->hasMask ? part : part->op == Op::IsReal ? part->terms->literal(1) : nullptr;
  });
}

SmallVector<Term> findSubterms(Term term, llvm::function_ref<bool(Term)> matches) {
  SmallVector<Term> found;
  rewrite(term, [&](Term part) { return matches(part) ? found.emplace_back(part) : nullptr; });
  return found;
}

std::optional<Axes> getPlainAxes(Term term) {
  if (term->op != Op::Load || term->axes.size() != term->operands.size())
    return std::nullopt;
  for (auto [coordinate, extent] : llvm::zip_equal(term->operands, term->shape))
    if (coordinate->op != Op::Index || coordinate->axis.extent != extent)
      return std::nullopt;
  return term->axes;
}

} // namespace kiln::aten
