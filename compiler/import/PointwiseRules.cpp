// The ATen ops that compute each element from the same element of their operands. Python's
// operators on sizes have the same rules.

#include "compiler/import/Call.h"

#include <numbers>

namespace kiln::aten {
namespace {

using llvm::StringRef;
using pef::OperandType;
using Elements = ArrayRef<Term>;

Tensor mapTensors(ArrayRef<Tensor> operands, llvm::function_ref<Term(Elements)> formula) {
  SmallVector<Tensor> aligned = broadcast(operands);
  return aligned[0].with(formula(llvm::map_to_vector(aligned, std::mem_fn(&Tensor::term))));
}

/// The rule of an op whose arguments are all operands.
template <typename... Operands>
Rule pointwise(Term (*formula)(Operands...)) {
  return {Rule::Formula, [formula](Call &c) {
            SmallVector<Tensor> operands = c.operands();
            if (operands.size() != sizeof...(Operands))
              throw badInput("Kiln has only the form of this op with {} arguments",
                             sizeof...(Operands));
            return mapTensors(operands, [&](Elements x) {
              return [&]<size_t... I>(std::index_sequence<I...>) {
                return formula(x[I]...);
              }(std::index_sequence_for<Operands...>());
            });
          }};
}

/// The rule of an op on one tensor, which may have other arguments.
Rule unary(Term (*formula)(Call &, Term)) {
  return {Rule::Formula, [formula](Call &c) {
            Tensor x = c.self();
            return x.with(formula(c, x.term));
          }};
}

/// The same for two. Python's operators call the second `b`.
Rule binary(Term (*formula)(Call &, Term, Term)) {
  return {Rule::Formula, [formula](Call &c) {
            return mapTensors({c.self(), c.tensor(c.has("b") ? "b" : "other")},
                              [&](Elements x) { return formula(c, x[0], x[1]); });
          }};
}

Term isTrue(Term x) {
  Range range = getRange(x, x->terms->maxLength);
  bool isTest = x->op == Op::Less || x->op == Op::Equal || x->op == Op::IsReal;
  return isTest || (range.low == 1 && range.high == 1) ? x : negate(equal(x, 0));
}

Term roundUp(Term x) { return roundDown(x * -1) * -1; }
Term truncate(Term x) { return where(less(x, 0), roundUp(x), roundDown(x)); }
Term roundToEven(Term x) {
  Term nearest = roundDown(x + 0.5);
  return nearest - where(equal(nearest - x, 0.5), nearest % 2, 0);
}
Term sign(Term x) { return less(0, x) - less(x, 0); }

/// The exponential is bounded, since an infinite one would make the gradient NaN.
Term logistic(Term x) { return 1 / (1 + exponential(minimum(x * -1, 80))); }
Term hyperbolicTangent(Term x) { return logistic(x * 2) * 2 - 1; }

Term power(Term base, Term exponent) {
  constexpr double maxRepeated = 8;
  if (exponent->op != Op::Literal)
    return where(equal(exponent, 0), 1, exponential(exponent * logarithm(base)));
  double times = std::abs(exponent->literal);
  if (base->op == Op::Literal)
    return base->terms->literal(std::pow(base->literal, exponent->literal));
  if (exponent->literal < 0)
    return 1 / power(base, exponent * -1);
  if (times > maxRepeated && times == std::floor(times))
    return exponential(logarithm(absolute(base)) * times) *
           (std::fmod(times, 2) == 0 ? base->terms->literal(1) : sign(base));
  if (times > maxRepeated || 2 * times != std::floor(2 * times))
    return exponential(exponent * logarithm(base));
  Term product = times == std::floor(times) ? base->terms->literal(1) : squareRoot(base);
  for (int factor = 1; factor <= times; ++factor)
    product = product * base;
  return product;
}

/// A constant power is rounded once, as PyTorch's is. Rotary frequencies are computed so.
Tensor raise(Call &c) {
  SmallVector<Tensor> operands = c.operands();
  if (operands.size() != 2)
    throw badInput("Kiln has only the form of this op with 2 arguments");
  return mapTensors(operands, [&](Elements x) {
    Axes axes = join(x[0]->axes, x[1]->axes);
    auto isTable = [](Term one) { return one->isKnown && !one->hasSize && !one->hasMask; };
    if (!llvm::all_of(x, isTable) || !llvm::all_of(axes, std::mem_fn(&Axis::isStatic)))
      return power(x[0], x[1]);
    std::vector<float> values = tabulate(x[0], axes);
    for (auto [value, exponent] : llvm::zip_equal(values, tabulate(x[1], axes)))
      value = static_cast<float>(std::pow<double>(value, exponent));
    return c.e.createTable(std::move(values), axes);
  });
}

/// An integer that fp32 would round becomes NaN.
Term multiply(Call &c, Term a, Term b) {
  Term product = a * b;
  if (c.resultType != OperandType::Integer || product->axes.empty())
    return product;
  Range range = getRange(product, c.terms.maxLength);
  if (std::max(-range.low, range.high) <= largestExactInteger ||
      (product->isKnown && product->hasSize))
    return product;
  return where(less(absolute(product), largestExactInteger), product, NAN);
}

Term add(Call &c, Term a, Term b) {
  return c.resultType == OperandType::Boolean ? where(a, 1, b) : a + b * c.number("alpha", 1);
}

Term divide(Call &c, Term a, Term b) {
  std::string mode = c.text("rounding_mode");
  return mode == "floor" ? quotient(a, b) : mode == "trunc" ? truncate(a / b) : a / b;
}

void requireBoolean(Call &c) {
  if (c.resultType == OperandType::Integer)
    throw badInput("Kiln has it for booleans, and not for integers");
}

Term convert(Call &c, Term x) {
  // `type_as` has an operand that only gives the type.
  c.has("other");
  OperandType from = c.self().type;
  if (c.resultType == OperandType::Boolean && from != OperandType::Boolean)
    return isTrue(x);
  return c.resultType == OperandType::Integer && from == OperandType::Float ? truncate(x) : x;
}

Tensor clamp(Call &c, StringRef least, StringRef greatest, double low, double high) {
  return mapTensors({c.self(), c.tensor(least, low), c.tensor(greatest, high)}, [](Elements x) {
    Term raised = x[1]->is(-infinity) ? x[0] : maximum(x[0], x[1]);
    return x[2]->is(infinity) ? raised : minimum(raised, x[2]);
  });
}

/// The op `graph.activation` on a tensor in memory, and otherwise `formula`.
Term activate(Call &c, graph::Activation function, Term x, Term formula) {
  Term element = function == graph::Activation::Tanh || x->isKnown ? x : c.e.realize(x);
  if (element->isKnown || !getPlainAxes(element) || lengthsOf(x->axes).size() > 1)
    return formula;
  Stored input = c.e.store(element);
  input.value = c.e.placeOutput(graph::ActivationOp::create(c.e.b, function, input.value),
                                OpKind::Activation);
  return c.e.load(input);
}

Term gelu(Call &c, Term x) {
  if (c.text("approximate") != "tanh")
    return activate(c, graph::Activation::Gelu, x,
                    x * 0.5 * (1 + apply(Op::Erf, {x / std::numbers::sqrt2})));
  Term inner = (x + x * x * x * 0.044715) * (std::numbers::sqrt2 * std::numbers::inv_sqrtpi);
  return activate(c, graph::Activation::GeluTanh, x, x * logistic(inner * 2));
}

Term softplus(Term x, double beta, double threshold) {
  return where(less(threshold, x * beta), x,
               logarithm(1 + exponential(minimum(x * beta, threshold))) / beta);
}

Term elu(Term x, double alpha) {
  return where(less(0, x), x, (exponential(minimum(x, 0)) - 1) * alpha);
}

void addArithmeticRules(Rules &rules) {
  rules.add("add", binary(add));
  rules.add("sub subtract",
            binary([](Call &c, Term a, Term b) { return a - b * c.number("alpha", 1); }));
  rules.add("rsub", binary([](Call &c, Term a, Term b) { return b - a * c.number("alpha", 1); }));
  rules.add("mul multiply", binary(multiply));
  rules.add("div divide true_divide truediv", binary(divide));
  rules.add("floor_divide floordiv", pointwise(+[](Term a, Term b) { return quotient(a, b); }));
  rules.add("remainder mod", pointwise(+[](Term a, Term b) { return a % b; }));
  rules.add("fmod", pointwise(+[](Term a, Term b) { return a - b * truncate(a / b); }));
  rules.add("pow", {Rule::Formula, raise});
  rules.add("neg negative", pointwise(+[](Term x) { return x * -1; }));
  rules.add("square", pointwise(+[](Term x) { return x * x; }));
  rules.add("reciprocal", pointwise(+[](Term x) { return 1 / x; }));
  rules.add("sqrt sym_sqrt _sym_sqrt", pointwise(squareRoot));
  rules.add("rsqrt", pointwise(+[](Term x) { return 1 / squareRoot(x); }));
  rules.add("exp", pointwise(exponential));
  rules.add("expm1", pointwise(+[](Term x) { return exponential(x) - 1; }));
  rules.add("log", pointwise(logarithm));
  rules.add("log1p", pointwise(+[](Term x) { return logarithm(1 + x); }));
  rules.add("log2", pointwise(+[](Term x) { return logarithm(x) / std::numbers::ln2; }));
  rules.add("erf", pointwise(+[](Term x) { return apply(Op::Erf, {x}); }));
  rules.add("sin", pointwise(+[](Term x) { return apply(Op::Sin, {x}); }));
  rules.add("cos", pointwise(+[](Term x) { return apply(Op::Cos, {x}); }));
  rules.add("abs", pointwise(absolute));
  rules.add("sign", pointwise(sign));
  rules.add("floor", pointwise(roundDown));
  rules.add("round", pointwise(roundToEven));
  rules.add("ceil", pointwise(roundUp));
  rules.add("trunc sym_int", pointwise(truncate));
  rules.add("sym_float", pointwise(+[](Term x) { return x; }));
  rules.add("minimum min.other sym_min", pointwise(+[](Term a, Term b) { return minimum(a, b); }));
  rules.add("maximum max.other sym_max", pointwise(+[](Term a, Term b) { return maximum(a, b); }));
  rules.add("lerp", pointwise(+[](Term a, Term b, Term weight) { return a + weight * (b - a); }));
  rules.add("addcmul", {Rule::Formula, [](Call &c) {
                          return mapTensors({c.self(), c.tensor("tensor1"), c.tensor("tensor2")},
                                            [&](Elements x) {
                                              return x[0] + x[1] * x[2] * c.number("value", 1);
                                            });
                        }});
  rules.add("clamp clip clamp_min clamp_max",
            {Rule::Formula, [](Call &c) { return clamp(c, "min", "max", -infinity, infinity); }});
}

void addLogicRules(Rules &rules) {
  rules.add("eq", pointwise(+[](Term a, Term b) { return equal(a, b); }));
  rules.add("ne", pointwise(+[](Term a, Term b) { return negate(equal(a, b)); }));
  rules.add("lt less", pointwise(+[](Term a, Term b) { return less(a, b); }));
  rules.add("gt greater", pointwise(+[](Term a, Term b) { return less(b, a); }));
  rules.add("le", pointwise(+[](Term a, Term b) { return negate(less(b, a)); }));
  rules.add("ge", pointwise(+[](Term a, Term b) { return negate(less(a, b)); }));
  rules.add("isnan", pointwise(+[](Term x) { return negate(equal(x, x)); }));
  rules.add("isinf", pointwise(+[](Term x) { return equal(absolute(x), infinity); }));
  rules.add("logical_not sym_not", pointwise(negate));
  rules.add("logical_and", pointwise(+[](Term a, Term b) { return both(a, isTrue(b)); }));
  rules.add("logical_or", pointwise(+[](Term a, Term b) { return where(a, 1, isTrue(b)); }));
  rules.add("logical_xor",
            pointwise(+[](Term a, Term b) { return where(a, negate(b), isTrue(b)); }));
  rules.add("bitwise_not", unary([](Call &c, Term x) { return requireBoolean(c), negate(x); }));
  rules.add("bitwise_and __and__ __iand__ and_",
            binary([](Call &c, Term a, Term b) { return requireBoolean(c), both(a, b); }));
  rules.add("bitwise_or __or__ __ior__ or_",
            binary([](Call &c, Term a, Term b) { return requireBoolean(c), where(a, 1, b); }));
  rules.add("bitwise_xor __xor__",
            binary([](Call &c, Term a, Term b) { return requireBoolean(c), negate(equal(a, b)); }));
  rules.add("where", pointwise(+[](Term test, Term a, Term b) { return where(test, a, b); }));
  rules.add("masked_fill", pointwise(+[](Term x, Term mask, Term a) { return where(mask, a, x); }));
  rules.add("fill", pointwise(+[](Term, Term value) { return value; }));
  rules.add("zero", pointwise(+[](Term x) { return x->terms->literal(0); }));
  rules.add("copy",
            {Rule::Formula, [](Call &c) {
               Tensor source = c.tensor("src");
               if (source.type == OperandType::Float && c.resultType == OperandType::Integer)
                 source.term = truncate(source.term);
               return mapTensors({c.self(), source}, [&](Elements x) {
                 return c.resultType == OperandType::Boolean ? isTrue(x[1]) : x[1];
               });
             }});
  rules.add("_to_copy", unary(convert));
  rules.add("to type_as", {Rule::View, unary(convert).apply,
                           [](Call &, const Tensor &changed) { return changed; }});
}

void addActivationRules(Rules &rules) {
  using enum graph::Activation;
  rules.add("gelu", unary(gelu));
  rules.add("relu",
            unary([](Call &c, Term x) { return activate(c, Relu, x, where(less(0, x), x, 0)); }));
  rules.add("silu", unary([](Call &c, Term x) { return activate(c, Silu, x, x * logistic(x)); }));
  rules.add("tanh",
            unary([](Call &c, Term x) { return activate(c, Tanh, x, hyperbolicTangent(x)); }));
  rules.add("sigmoid", pointwise(logistic));
  rules.add("log_sigmoid", pointwise(+[](Term x) { return softplus(x * -1, 1, 20) * -1; }));
  rules.add("mish", pointwise(+[](Term x) { return x * hyperbolicTangent(softplus(x, 1, 20)); }));
  rules.add("relu6", pointwise(+[](Term x) { return minimum(maximum(x, 0), 6); }));
  rules.add("hardsigmoid", pointwise(+[](Term x) { return minimum(maximum(x + 3, 0), 6) / 6; }));
  rules.add("hardswish", pointwise(+[](Term x) { return x * minimum(maximum(x + 3, 0), 6) / 6; }));
  rules.add("hardtanh",
            {Rule::Formula, [](Call &c) { return clamp(c, "min_val", "max_val", -1, 1); }});
  rules.add("elu", unary([](Call &c, Term x) {
              if (c.number("input_scale", 1) != 1)
                throw badInput("Kiln does not support its argument `input_scale`");
              return elu(x, c.number("alpha", 1)) * c.number("scale", 1);
            }));
  rules.add("leaky_relu", unary([](Call &c, Term x) {
              return where(less(0, x), x, x * c.number("negative_slope", 0.01));
            }));
  rules.add("softplus", unary([](Call &c, Term x) {
              return softplus(x, c.number("beta", 1), c.number("threshold", 20));
            }));
  rules.add("glu",
            {Rule::Formula, [](Call &c) {
               Tensor x = c.self();
               int64_t dimension = x.wrap(c.integer("dim", -1));
               Term half = quotient(toTerm(c.terms, getSize(x.dims[dimension])), 2);
               return mapTensors({slice(x, dimension, half * 0, toSize(half)),
                                  slice(x, dimension, half, toSize(half))},
                                 [](Elements halves) { return halves[0] * logistic(halves[1]); });
             }});
}

} // namespace

void addPointwiseRules(Rules &rules) {
  addArithmeticRules(rules);
  addLogicRules(rules);
  addActivationRules(rules);
}

} // namespace kiln::aten
