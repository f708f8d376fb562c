// Evaluates terms at compile time: at a point, over intervals, and as linear forms.

#include "compiler/import/Term.h"

namespace kiln::aten {

/// An integer stays as it is, since it may be an index or a size that fp32 cannot hold.
static double roundToFloat(double value) {
  return value == std::floor(value) && std::abs(value) < 0x1p63 ? value : static_cast<float>(value);
}

static double readConstant(Term load, const Point &point) {
  size_t flat = 0;
  for (auto [coordinate, extent] : llvm::zip_equal(load->operands, load->shape)) {
    double index = std::min(evaluate(coordinate, point), static_cast<double>(extent.size - 1));
    flat = flat * extent.size + (index > 0 ? static_cast<size_t>(index) : 0);
  }
  return load->source->elements[flat];
}

static double compute(Op op, double a, double b) {
  switch (op) {
  case Op::Add:
    return a + b;
  case Op::Sub:
    return a - b;
  case Op::Mul:
    return a * b;
  case Op::Div:
    return a / b;
  case Op::Min:
    return std::min(a, b);
  case Op::Max:
    return std::max(a, b);
  case Op::Less:
    return a < b;
  case Op::Equal:
    return a == b;
  case Op::Quotient:
    return std::floor(a / b);
  case Op::Remainder:
    return a - b * std::floor(a / b);
  case Op::Floor:
    return std::floor(a);
  case Op::Exp:
    return std::exp(a);
  case Op::Log:
    return std::log(a);
  case Op::Sqrt:
    return std::sqrt(a);
  case Op::Erf:
    return std::erf(a);
  case Op::Sin:
    return std::sin(a);
  case Op::Cos:
    return std::cos(a);
  default:
    llvm_unreachable("the other ops are not functions of their operands' values");
  }
}

double evaluate(Term term, const Point &point) {
  term->terms->spend(1);
  ArrayRef<Term> operands = term->operands;
  switch (term->op) {
  case Op::Literal:
    return roundToFloat(term->literal);
  case Op::Index:
    return point.coordinates.lookup(term->axis.id);
  case Op::Size:
  case Op::Count:
    return static_cast<double>(term->axis.isBatch() ? point.batchSize
                                                    : term->axis.extent.at(point.length));
  case Op::IsReal:
    return evaluate(operands[0], point) < static_cast<double>(point.real);
  case Op::Load:
    return term->source->elements.empty() ? point.load(term, point) : readConstant(term, point);
  case Op::Select:
    return evaluate(operands[evaluate(operands[0], point) != 0 ? 1 : 2], point);
  default:
    return roundToFloat(compute(term->op, evaluate(operands[0], point),
                                operands.size() > 1 ? evaluate(operands[1], point) : 0));
  }
}

std::vector<float> tabulate(Term term, ArrayRef<Axis> axes) {
  // Each element becomes four bytes of the artifact's code.
  constexpr int64_t maxTableElements = 1 << 24;
  int64_t count = countElements(axes);
  if (count > maxTableElements)
    throw badInput("a constant has more than {} elements", maxTableElements);
  std::vector<float> values(count);
  Point point;
  for (int64_t element = 0; element < count; ++element) {
    int64_t rest = element;
    for (Axis axis : llvm::reverse(axes))
      point.coordinates[axis.id] = std::exchange(rest, rest / axis.extent.size) % axis.extent.size;
    values[element] = static_cast<float>(evaluate(term, point));
  }
  return values;
}

/// A source's bounds are taken to grow evenly with the length, as those of a running sum do.
static Range interpolate(const Source &source, double fraction) {
  auto mix = [&](double first, double last) {
    return first == last || !std::isfinite(last - first) ? last : first + (last - first) * fraction;
  };
  return {std::floor(mix(source.shortest.low, source.longest.low) + 1e-6),
          std::ceil(mix(source.shortest.high, source.longest.high) - 1e-6)};
}

static Range compareRanges(Op op, Range a, Range b) {
  bool isBelow = a.high < b.low;
  if (op == Op::Less)
    return {static_cast<double>(isBelow), static_cast<double>(a.low < b.high)};
  return {static_cast<double>(a.low == b.high && a.high == b.low),
          static_cast<double>(!isBelow && b.high >= a.low)};
}

/// For an op that never turns back in either operand.
static Range boundByCorners(Op op, Range a, Range b) {
  Range result{infinity, -infinity};
  for (double x : {a.low, a.high})
    for (double y : {b.low, b.high}) {
      double corner = op == Op::Mul && (x == 0 || y == 0) ? 0 : compute(op, x, y);
      if (std::isnan(corner))
        return {};
      result = {std::min(result.low, corner), std::max(result.high, corner)};
    }
  return result;
}

/// With a point, the known parts have their values there.
static Range bound(Term term, int64_t length, const Point *point) {
  if (term->op == Op::Literal || (point && term->isKnown)) {
    double value = point ? evaluate(term, *point) : term->literal;
    return std::isnan(value) ? Range() : Range{value, value};
  }
  term->terms->spend(1);
  auto extent = static_cast<double>(term->axis.extent.at(length));
  auto get = [&](size_t operand) { return bound(term->operands[operand], length, point); };
  switch (term->op) {
  case Op::Index:
  case Op::Size:
  case Op::Count:
    return {0, term->axis.isBatch() ? infinity : extent - (term->op == Op::Index)};
  case Op::IsReal:
    return {0, 1};
  case Op::Less:
  case Op::Equal:
    return compareRanges(term->op, get(0), get(1));
  case Op::Load:
    if (!term->source->elements.empty())
      return term->source->longest;
    return interpolate(*term->source, static_cast<double>(length - 1) /
                                          std::max<double>(term->terms->maxLength - 1, 1));
  case Op::Select: {
    Range test = get(0);
    if (test.low == test.high)
      return get(test.low != 0 ? 1 : 2);
    Range a = get(1), b = get(2);
    return {std::min(a.low, b.low), std::max(a.high, b.high)};
  }
  case Op::Remainder: {
    Range divisor = get(1);
    return divisor.low > 0 ? Range{0, divisor.high} : Range();
  }
  case Op::Div:
  case Op::Quotient: {
    Range a = get(0), b = get(1);
    if (b.low > 0 || b.high < 0)
      return boundByCorners(term->op, a, b);
    return point && a.low == 0 && a.high == 0 ? a : Range();
  }
  case Op::Sin:
  case Op::Cos:
    return {-1, 1};
  default:
    return boundByCorners(term->op, get(0), term->operands.size() > 1 ? get(1) : Range{0, 0});
  }
}

Range getRange(Term term, int64_t length) { return bound(term, length, nullptr); }

Range getRange(Term term, const Point &point) {
  return bound(term, term->terms->maxLength, &point);
}

static void addTo(LinearForm &form, Term term, double factor) {
  ArrayRef<Term> operands = term->operands;
  if (term->op == Op::Literal) {
    form.constant += factor * term->literal;
  } else if (term->op == Op::Add || term->op == Op::Sub) {
    addTo(form, operands[0], factor);
    addTo(form, operands[1], term->op == Op::Add ? factor : -factor);
  } else if (term->op == Op::Mul && operands[1]->op == Op::Literal) {
    addTo(form, operands[0], factor * operands[1]->literal);
  } else if (term->op == Op::Mul && operands[0]->op == Op::Literal) {
    addTo(form, operands[1], factor * operands[0]->literal);
  } else {
    form.factors[term.get()] += factor;
  }
}

LinearForm getLinearForm(Term term) {
  LinearForm form;
  addTo(form, term, 1);
  form.factors.remove_if([](const auto &entry) { return entry.second == 0; });
  return form;
}

} // namespace kiln::aten
