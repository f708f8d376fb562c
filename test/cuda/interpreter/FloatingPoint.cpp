// Floating-point arithmetic and comparisons, rounded to nearest. Approximate instructions give the
// exact result, except div and tanh, whose errors may matter.
#include "test/cuda/interpreter/Decoder.h"

namespace kiln::ptx {
namespace {

/// Repeats `First` once for each type of a parameter pack.
template <typename First, typename>
using Repeated = First;

template <typename Format, typename Operation, typename... Each>
void computeNarrow(Decoder &d, bool isPair) {
  if (isPair)
    d.compute([](Repeated<uint32_t, Each>... a) -> uint32_t {
      return Format::narrow(Operation()(Format::widen(a)...)) |
             uint32_t{Format::narrow(Operation()(Format::widen(a >> 16)...))} << 16;
    });
  else
    d.compute([](Repeated<uint16_t, Each>... a) {
      return Format::narrow(Operation()(Format::widen(a)...));
    });
}

/// Applies an operation to f32 or f64 values. It has one operand for each type in `Each`.
template <typename... Each, typename Operation>
void computeWide(Decoder &d, const Type &type, Operation) {
  if (type.name == "f32")
    d.compute([](Repeated<float, Each>... a,
                 Mode flushes) { return flushed(Operation()(flushed(a, flushes)...), flushes); },
              takeFlush(d));
  else if (type.name == "f64")
    d.compute([](Repeated<double, Each>... a) -> double { return Operation()(a...); });
  else
    d.unsupported();
}

/// The same for every floating-point type.
template <typename... Each, typename Operation>
void computeFloat(Decoder &d, const Type &type, Operation operation) {
  if (type.kind == Kind::BFloat)
    computeNarrow<BFloat, Operation, Each...>(d, type.isPair);
  else if (type.bits == 16 || type.isPair)
    computeNarrow<Half, Operation, Each...>(d, type.isPair);
  else
    computeWide<Each...>(d, type, operation);
}

/// The minimum, with -0 less than +0. A NaN operand is ignored unless `propagates`.
template <typename T>
T lesser(T a, T b, bool propagates) {
  if (std::isnan(a) || std::isnan(b))
    return std::isnan(a) == propagates ? a : b;
  return a < b || (a == b && std::signbit(a)) ? a : b;
}

void decodeFloatComparison(Decoder &d, const Type &type) {
  uint32_t test = takeComparison(d);
  if (type.name == "f32")
    d.compute([](float a, float b, Mode m) { return holds(m, flushed(a, m), flushed(b, m)); },
              test | takeFlush(d));
  else if (type.name == "f64")
    d.compute([](double a, double b, Mode m) { return holds(m, a, b); }, test);
  else if (type.name == "f16")
    d.compute(
        [](uint16_t a, uint16_t b, Mode m) { return holds(m, Half::widen(a), Half::widen(b)); },
        test);
  else
    d.unsupported();
}

bool decodeFunction(Decoder &d, const Type &type) {
  std::string_view op = d.opcode;
  if (op == "div" && d.take("approx")) // The manual makes it zero for divisors past 2^126.
    computeWide<int, int>(d, type,
                          [](auto a, auto b) { return a * (std::abs(b) > 0x1p126F ? 0 : 1 / b); });
  else if (op == "div" && d.takeOneOf({"rn", "full"}) >= 0)
    computeWide<int, int>(d, type, [](auto a, auto b) { return a / b; });
  else if (op == "rcp" && d.takeOneOf({"rn", "approx"}) >= 0)
    computeWide<int>(d, type, [](auto a) { return 1 / a; });
  else if (op == "sqrt" && d.takeOneOf({"rn", "approx"}) >= 0)
    computeWide<int>(d, type, [](auto a) { return std::sqrt(a); });
  else if (op == "rsqrt" && d.take("approx"))
    computeWide<int>(d, type, [](auto a) { return 1 / std::sqrt(a); });
  else if (op == "ex2" && d.take("approx"))
    computeWide<int>(d, type, [](auto a) { return std::exp2(a); });
  else if (op == "lg2" && d.take("approx"))
    computeWide<int>(d, type, [](auto a) { return std::log2(a); });
  else if (op == "sin" && d.take("approx"))
    computeWide<int>(d, type, [](auto a) { return std::sin(a); });
  else if (op == "cos" && d.take("approx"))
    computeWide<int>(d, type, [](auto a) { return std::cos(a); });
  else if (op == "tanh" && d.take("approx") && type.name == "f32")
    // The manual allows a relative error of 2^-11.
    d.compute([](float a) { return std::bit_cast<uint32_t>(std::tanh(a)) & ~0xfffU; });
  else
    return false;
  return true;
}

} // namespace

void decodeFloat(Decoder &d, const Type &type) {
  std::string_view op = d.opcode;
  if (op == "add" || op == "sub" || op == "mul")
    d.take("rn");
  if (op == "add")
    computeFloat<int, int>(d, type, [](auto a, auto b) { return a + b; });
  else if (op == "sub")
    computeFloat<int, int>(d, type, [](auto a, auto b) { return a - b; });
  else if (op == "mul")
    computeFloat<int, int>(d, type, [](auto a, auto b) { return a * b; });
  else if (op == "fma" && d.take("rn"))
    computeFloat<int, int, int>(d, type, [](auto a, auto b, auto c) { return std::fma(a, b, c); });
  else if (op == "neg")
    computeFloat<int>(d, type, [](auto a) { return -a; });
  else if (op == "abs")
    computeFloat<int>(d, type, [](auto a) { return std::abs(a); });
  else if (op == "min" && d.take("NaN"))
    computeFloat<int, int>(d, type, [](auto a, auto b) { return lesser(a, b, true); });
  else if (op == "max" && d.take("NaN"))
    computeFloat<int, int>(d, type, [](auto a, auto b) { return -lesser(-a, -b, true); });
  else if (op == "min")
    computeFloat<int, int>(d, type, [](auto a, auto b) { return lesser(a, b, false); });
  else if (op == "max")
    computeFloat<int, int>(d, type, [](auto a, auto b) { return -lesser(-a, -b, false); });
  else if (op == "copysign") // The sign is the first operand's, unlike in C.
    computeWide<int, int>(d, type, [](auto a, auto b) { return std::copysign(b, a); });
  else if (op == "setp")
    decodeFloatComparison(d, type);
  else if (!decodeFunction(d, type))
    d.unsupported();
}

} // namespace kiln::ptx
