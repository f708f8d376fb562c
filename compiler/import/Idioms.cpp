// A norm is recognized by its values, and so in whatever order its arithmetic is written. Two
// algebraic functions that agree at arbitrary points are the same.

#include "compiler/import/Idioms.h"

#include "compiler/import/Attention.h"
#include "runtime/base/SplitMix.h"

using namespace mlir;

namespace kiln::aten {
namespace {

bool isLoad(Term term) { return term->op == Op::Load; }

/// The loads of an algebraic formula of one tensor, sums over it, and parameters.
struct NormOperands {
  explicit NormOperands(Term term) { isValid = collect(term, /*depth=*/0) && input && sum; }

  bool collect(Term term, int depth) {
    auto isOther = [](Term part) {
      return !llvm::is_contained({Op::Add, Op::Sub, Op::Mul, Op::Div, Op::Sqrt}, part->op);
    };
    for (Term part : findSubterms(term, isOther)) {
      if (part->op == Op::Literal) {
        literals.insert(part->literal);
      } else if (!getPlainAxes(part) || part->isKnown) {
        return false;
      } else if (part->source->summand) {
        sum = depth == 0 ? part : sum;
        // A variance contains a mean.
        if (depth == 2 || !collect(part->source->summand, depth + 1))
          return false;
      } else if (!isPerSequence(part)) {
        if (depth > 0)
          return false;
        parameters.push_back(part);
      } else {
        if ((source && source != part->source) || (depth == 0 && input))
          return false;
        source = part->source;
        input = depth == 0 ? part : input;
      }
    }
    return true;
  }

  bool isValid;
  Term input, sum;
  const Source *source = nullptr;
  SmallVector<Term> parameters;
  std::set<double> literals;
};

/// Evaluates a term on arbitrary tensors, whose elements depend on their index.
class Sampler {
public:
  Sampler(const Source &input, double amplitude) : input(input), amplitude(amplitude) {}

  double at(Term term, ArrayRef<Axis> axes, int64_t index, Point point = {}) {
    for (Axis axis : llvm::reverse(axes))
      point.coordinates[axis.id] = std::exchange(index, index / count(axis)) % count(axis);
    auto load = [this](Term element, const Point &where) { return read(element, where); };
    point.load = load;
    return evaluate(term, point);
  }

private:
  static int64_t count(Axis axis) { return axis.isStatic() ? axis.extent.size : 1; }

  double read(Term load, const Point &point) {
    int64_t index = 0;
    for (Term coordinate : load->operands)
      index = index * count(coordinate->axis) + static_cast<int64_t>(evaluate(coordinate, point));
    const Source &source = *load->source;
    if (!source.summand) {
      uint64_t number = numbers.try_emplace(&source, numbers.size()).first->second;
      double uniform = static_cast<double>(splitMix(number, index) >> 11) * 0x1p-53;
      return &source == &input ? (2 * uniform - 0.7) * amplitude : uniform + 0.5;
    }
    if (auto found = sums.find({&source, index}); found != sums.end())
      return found->second;
    int64_t terms = countElements(source.summed);
    double sum = 0;
    for (int64_t term = 0; term < terms; ++term)
      sum += at(source.summand, join(source.axes, source.summed), index * terms + term);
    return sums[{&source, index}] = sum;
  }

  const Source &input;
  double amplitude;
  std::map<const Source *, uint64_t> numbers;
  std::map<std::pair<const Source *, int64_t>, double> sums;
};

bool isSame(Term term, const Norm &norm) {
  int64_t count = countElements(norm.axes);
  // The second amplitude is small enough for epsilon to matter.
  for (double amplitude : {1.0, std::sqrt(std::max(norm.epsilon, 1e-24))}) {
    Sampler sampler(*norm.input->source, amplitude);
    double mean = 0, square = 0;
    for (int64_t i = 0; i < count; ++i) {
      double x = sampler.at(norm.input, norm.axes, i);
      mean += norm.isCentered ? x / static_cast<double>(count) : 0;
      square += x * x / static_cast<double>(count);
    }
    for (int64_t i : {int64_t{0}, count / 2, count - 1}) {
      auto get = [&](Term part) { return sampler.at(part, norm.axes, i); };
      double standard = (get(norm.input) - mean) / std::sqrt(square - mean * mean + norm.epsilon);
      // The term takes about ten roundings to fp32, of values below three.
      if (!(std::abs(get(term) - (standard * get(norm.weight) + get(norm.bias))) < 30 * 0x1p-24))
        return false;
    }
  }
  return true;
}

std::optional<Norm> findNorm(Term term) {
  if (term->op == Op::Load || term->isKnown)
    return std::nullopt;
  NormOperands operands(term);
  if (!operands.isValid || operands.parameters.size() > 2)
    return std::nullopt;
  Axes axes = without(operands.input->axes, operands.sum->axes);
  if (axes.empty() || !lengthsOf(axes).empty() ||
      term->axes.size() != operands.input->axes.size() ||
      llvm::any_of(operands.parameters, [&](Term one) { return one->axes != axes; }))
    return std::nullopt;
  Term zero = term->terms->literal(0);
  SmallVector<std::pair<Term, Term>> affines{{zero + 1, zero}};
  for (auto [i, weight] : llvm::enumerate(operands.parameters)) {
    Term bias = operands.parameters.size() == 2 ? operands.parameters[1 - i] : zero;
    affines.append({{weight, bias}, {weight + 1, bias}});
  }
  for (double epsilon : operands.literals)
    for (auto [weight, bias] : affines)
      for (bool isCentered : {false, true}) {
        Norm norm{operands.input, weight, bias, axes, epsilon, isCentered};
        if (epsilon > 0 && epsilon < 0.5 && (isCentered || bias == zero) && isSame(term, norm))
          return norm;
      }
  return std::nullopt;
}

Value withoutReshapes(Value value) {
  while (auto reshape = value.getDefiningOp<graph::ReshapeOp>())
    value = reshape.getInput();
  return value;
}

/// Whether `turned` is cat(-x[..., half:], x[..., :half]) in each head of `x`.
bool isQuarterTurn(Value turned, Value x, int64_t half) {
  auto concat = withoutReshapes(turned).getDefiningOp<graph::ConcatOp>();
  if (!concat || concat.getParts().size() != 2 || graph::getColumns(concat) != 2 * half)
    return false;
  auto negated = withoutReshapes(concat.getParts()[0]).getDefiningOp<graph::ElementwiseOp>();
  auto product =
      negated && negated.getInputs().size() == 1
          ? negated.getBody()->getTerminator()->getOperand(0).getDefiningOp<arith::MulFOp>()
          : nullptr;
  FloatAttr factor;
  if (!product || !isa<BlockArgument>(product.getLhs()) ||
      !matchPattern(product.getRhs(), m_Constant(&factor)) || !factor.getValue().isExactlyValue(-1))
    return false;
  auto isHalf = [&](Value part, int64_t first) {
    auto slice = withoutReshapes(part).getDefiningOp<graph::SliceOp>();
    return slice && std::cmp_equal(slice.getFirst(), first) && graph::getColumns(slice) == half &&
           graph::getColumns(slice.getInput()) == 2 * half &&
           withoutReshapes(slice.getInput()) == withoutReshapes(x);
  };
  return isHalf(negated.getInputs()[0], half) && isHalf(concat.getParts()[1], 0);
}

/// x · cos + rotate_half(x) · sin, where both halves of a head have the same angles.
std::optional<Stored> storeRotary(Emitter &e, Term term) {
  if (term->op != Op::Add)
    return std::nullopt;
  SmallVector<Term> loads, factors;
  for (Term product : term->operands) {
    if (product->op != Op::Mul)
      return std::nullopt;
    bool isSwapped = product->operands[0]->isKnown;
    loads.push_back(product->operands[isSwapped]);
    factors.push_back(product->operands[!isSwapped]);
  }
  std::optional<Axes> axes = getPlainAxes(loads[0]);
  if (!axes || axes != getPlainAxes(loads[1]) || axes->size() < 2 || !axes->front().isLength() ||
      !axes->back().isStatic() || axes->back().extent.size % 2 != 0)
    return std::nullopt;
  Axis position = axes->front(), feature = axes->back();
  int64_t half = feature.extent.size / 2;
  for (Term &factor : factors) {
    if (!factor->isKnown || factor->hasSize || !without(factor->axes, {position, feature}).empty())
      return std::nullopt;
    for (int64_t place : {int64_t{1}, e.count(position) / 2, e.count(position) - 1}) {
      std::vector<float> row =
          tabulate(indexDim(factor, position, e.terms.literal(place)), feature);
      if (!std::equal(row.begin(), row.begin() + half, row.begin() + half))
        return std::nullopt;
    }
  }
  Layout layout{Layout::Sequences, {position}, {without(*axes, position)}};
  Value x = e.store(loads[0], layout), turned = e.store(loads[1], layout);
  if (isQuarterTurn(x, turned, half)) {
    std::swap(x, turned);
    std::swap(factors[0], factors[1]);
  }
  if (!isQuarterTurn(turned, x, half))
    return std::nullopt;
  Axis angle = e.terms.createAxis(half);
  auto tables = llvm::map_to_vector(factors, [&](Term factor) {
    return e.store(indexDim(factor, feature, e.terms.index(angle)),
                   {Layout::Sequences, {position}, {{angle}}});
  });
  Value rotated =
      graph::RotaryOp::create(e.b, x, tables[0], tables[1], graph::getColumns(x) / (2 * half));
  return Stored{e.place(rotated, OpKind::Attention), *axes};
}

} // namespace

bool isPartOfNorm(Term term) {
  NormOperands operands(term);
  return !isLoad(term) && operands.isValid && operands.parameters.empty() && !findNorm(term);
}

Stored storeNorm(Emitter &e, const Norm &norm) {
  GraphBuilder &b = e.b;
  Stored input = e.store(norm.input);
  Axes others = without(input.axes, norm.axes), rows = e.getRowAxes(input);
  // An RMS norm takes several heads in a row.
  if (norm.isCentered || !within(rows, norm.axes).empty() || input.kind() == Layout::Shared)
    rows = others;
  Layout layout{input.rowKind(), rows, {join(without(others, rows), norm.axes)}};
  Layout vector{Layout::Shared, {}, {norm.axes}};
  Value x = e.arrange(input, layout), weight = e.store(norm.weight, vector);
  FloatAttr epsilon = b.getF32FloatAttr(static_cast<float>(norm.epsilon));
  if (!norm.isCentered)
    return {e.placeOutput(graph::RmsNormOp::create(b, x, weight, epsilon, b.getF32FloatAttr(0)),
                          OpKind::LayerNorm),
            layout.axes()};
  Value bias = norm.bias->is(0) ? b.getZeros(e.count(norm.axes)) : e.store(norm.bias, vector);
  return {e.placeOutput(graph::LayerNormOp::create(b, x, weight, bias, epsilon), OpKind::LayerNorm),
          layout.axes()};
}

std::optional<Stored> storeIdiom(Emitter &e, Term term) {
  if (std::optional<Norm> norm = findNorm(term))
    return storeNorm(e, *norm);
  return storeRotary(e, term);
}

} // namespace kiln::aten
