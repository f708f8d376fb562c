// Arithmetic, logic and comparisons on integers and predicates.
#include "test/cuda/interpreter/Decoder.h"

#include <algorithm>

namespace kiln::ptx {

template <typename T>
static constexpr uint32_t widthOf = 8 * sizeof(T);

static uint64_t lowBits(uint32_t count) {
  return count >= 64 ? ~uint64_t{0} : (uint64_t{1} << count) - 1;
}

/// The instructions whose result does not depend on the sign. They wrap around.
template <typename U>
static bool decodeSignless(Decoder &d) {
  std::string_view op = d.opcode;
  if (op == "add")
    d.compute([](U a, U b) -> U { return a + b; });
  else if (op == "sub")
    d.compute([](U a, U b) -> U { return a - b; });
  else if (op == "neg")
    d.compute([](U a) -> U { return -a; });
  else if (op == "mul" && d.take("lo"))
    d.compute([](U a, U b) -> U { return 1U * a * b; });
  else if (op == "mad" && d.take("lo"))
    d.compute([](U a, U b, U c) -> U { return 1U * a * b + c; });
  else if (op == "shl")
    d.compute([](U a, uint32_t n) -> U { return n < widthOf<U> ? a << n : 0; });
  else if (op == "popc")
    d.compute([](U a) -> uint32_t { return std::popcount(a); });
  else if (op == "clz")
    d.compute([](U a) -> uint32_t { return std::countl_zero(a); });
  else if (op == "brev")
    d.compute([](U a) -> U { return __builtin_bitreverse64(a) >> (64 - widthOf<U>); });
  else if (op == "bfi")
    d.compute([](U a, U b, uint32_t start, uint32_t length) -> U {
      uint64_t field = lowBits((start & 0xff) + (length & 0xff)) & ~lowBits(start & 0xff);
      return (b & ~field) | (uint64_t{a} << (start & 63) & field);
    });
  else
    return false;
  return true;
}

template <typename U>
static bool decodeLogic(Decoder &d) {
  if (d.opcode == "and")
    d.compute([](U a, U b) -> U { return a & b; });
  else if (d.opcode == "or")
    d.compute([](U a, U b) -> U { return a | b; });
  else if (d.opcode == "xor")
    d.compute([](U a, U b) -> U { return a ^ b; });
  else if (d.opcode == "not")
    d.compute([](U a) -> U { return a ^ static_cast<U>(-1); });
  else
    return false;
  return true;
}

template <typename T>
static T shiftRight(T a, uint32_t n) {
  return n < widthOf<T> ? a >> n : a >> (widthOf<T> - 1) >> 1;
}

/// The results of division by zero and of the one overflowing quotient are unspecified.
template <typename T>
static T divide(T a, T b) {
  if (std::is_signed_v<T> && b == static_cast<T>(-1))
    return 0 - static_cast<uint64_t>(a);
  return b == 0 ? static_cast<T>(-1) : a / b;
}

template <typename T, typename Wide>
static void decodeSigned(Decoder &d) {
  using U = std::make_unsigned_t<T>;
  std::string_view op = d.opcode;
  if (decodeSignless<U>(d) || decodeLogic<U>(d))
    return;
  if constexpr (sizeof(T) < 8) {
    if (op == "mul" && d.take("wide"))
      return d.compute([](T a, T b) -> Wide { return Wide{a} * b; });
    if (op == "mad" && d.take("wide"))
      return d.compute(
          [](T a, T b, Wide c) -> Wide { return static_cast<uint64_t>(Wide{a} * b) + c; });
  }
  if (op == "setp")
    d.compute([](T a, T b, Mode test) { return holds(test, a, b); }, takeComparison(d));
  else if (op == "mul" && d.take("hi"))
    d.compute([](T a, T b) -> T { return Wide{a} * b >> widthOf<T>; });
  else if (op == "div")
    d.compute([](T a, T b) { return divide(a, b); });
  else if (op == "rem")
    d.compute([](T a, T b) -> T { return a - static_cast<uint64_t>(divide(a, b)) * b; });
  else if (op == "min")
    d.compute([](T a, T b) -> T { return std::min(a, b); });
  else if (op == "max")
    d.compute([](T a, T b) -> T { return std::max(a, b); });
  else if (op == "abs")
    d.compute([](T a) -> T { return a > 0 ? a : 0 - static_cast<U>(a); });
  else if (op == "shr")
    d.compute([](T a, uint32_t n) { return shiftRight(a, n); });
  else if (op == "bfe")
    d.compute([](T a, uint32_t start, uint32_t length) -> T {
      int bits = std::min(length & 0xff, widthOf<T>);
      return bits ? extend(shiftRight(a, start & 0xff), bits, std::is_signed_v<T>) : 0;
    });
  else if (op == "szext" && sizeof(T) == 4)
    d.compute(
        [](T a, uint32_t n, Mode wraps) -> T {
          n = wraps == Mode{1} ? n % 32 : std::min(n, 32U);
          return n ? extend(a, n, std::is_signed_v<T>) : 0;
        },
        d.requireOneOf({"clamp", "wrap"}));
  else
    d.unsupported();
}

static void decodeFunnelShift(Decoder &d) {
  uint32_t mode = d.requireOneOf({"l", "r"}) * 2 + d.requireOneOf({"clamp", "wrap"});
  d.compute(
      [](uint32_t low, uint32_t high, uint32_t n, Mode how) -> uint32_t {
        n = static_cast<uint32_t>(how) & 1 ? n % 32 : std::min(n, 32U);
        uint64_t both = uint64_t{high} << 32 | low;
        return how >= Mode{2} ? both >> n : both << n >> 32;
      },
      mode);
}

void decodeInteger(Decoder &d, const Type &type) {
  bool isSigned = type.kind == Kind::Signed;
  if (d.opcode == "shf" && type.name == "b32")
    decodeFunnelShift(d);
  else if (type.bits == 16)
    isSigned ? decodeSigned<int16_t, int32_t>(d) : decodeSigned<uint16_t, uint32_t>(d);
  else if (type.bits == 32)
    isSigned ? decodeSigned<int32_t, int64_t>(d) : decodeSigned<uint32_t, uint64_t>(d);
  else if (type.bits == 64)
    isSigned ? decodeSigned<int64_t, __int128_t>(d) : decodeSigned<uint64_t, __uint128_t>(d);
  else if (type.bits != 1 || !decodeLogic<bool>(d))
    d.unsupported();
}

} // namespace kiln::ptx
