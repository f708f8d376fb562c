// Formulas that clang compiles twice, to PTX and for the host. This tests the interpreter on the
// PTX that LLVM really emits, against results that are computed independently.

#ifdef __NVPTX__
#define KILN_FORMULA(name, Result, Operand, ...)                                                   \
  extern "C" [[clang::device_kernel]] void name(Result *results, const Operand *operands) {        \
    int i = __nvvm_read_ptx_sreg_ctaid_x() * 64 + __nvvm_read_ptx_sreg_tid_x();                    \
    [[maybe_unused]] Operand a = operands[2 * i], b = operands[2 * i + 1];                         \
    results[i] = __VA_ARGS__;                                                                      \
  }
#endif

using U8 = unsigned char;
using U16 = unsigned short;
using U32 = unsigned;
using U64 = unsigned long;

KILN_FORMULA(hash, U32, U32, ((a ^ a >> 16) * 0x7feb352d + b) ^ ~(b << 7))
KILN_FORMULA(hashWide, U64, U64, (a ^ a >> 31) * 0x9e3779b97f4a7c15 - (b >> (a & 63)))
KILN_FORMULA(divideByConstants, int, int, a / 7 + b % 768 / 3)
KILN_FORMULA(divideWideByConstants, long, long, a / 768 + static_cast<long>(U64(b) % 1000003))
KILN_FORMULA(divide, int, int, b > 0 ? a / b ^ a % (b / 1024 + 1) : U32(a) / (U32(b) | 1))
KILN_FORMULA(divideWide, long, long, b > 0 ? a / (b / 65536 + 1) : a % (b - 1) / 2)
KILN_FORMULA(widen, long, int, long{a} * b / 2 + static_cast<long>(U64{U32(a)} * U32(b) >> 2))
KILN_FORMULA(extendParts, long, int, long{short(a)} + static_cast<signed char>(b) + U8(a >> 8))
KILN_FORMULA(narrowArithmetic, short, short, (a >> 3) * b + (a < b ? a : b))
KILN_FORMULA(bytes, U8, signed char, a < 0 ? b - a : a | b)
KILN_FORMULA(fields, U32, U32, (a >> 5 & 0x3ff) + U32(int(b << 9) >> 20) + __builtin_bswap32(a))
KILN_FORMULA(rotate, U32, U32, __builtin_rotateleft32(a, b) + __builtin_rotateright32(b, 13))
KILN_FORMULA(countBits, U32, U32,
             __builtin_popcount(a) + 64 * __builtin_clz(b | 1) + __builtin_bitreverse32(a))
KILN_FORMULA(compare, int, int, (a < b) + 2 * (U32(a) >= U32(b)) + 4 * (a % 3 == 0 && b > 0))
KILN_FORMULA(magnitude, int, int, __builtin_abs(a / 2) - (b > 5 ? b / 2 : 5))
KILN_FORMULA(divergentLoop, U32, U32, [&] {
  U32 steps = 0;
  for (U32 n = a % 1000 + 1; n != 1 && steps < b % 200; ++steps)
    n = n % 2 ? 3 * n + 1 : n / 2;
  return steps;
}())
KILN_FORMULA(localArray, U32, U32, [&] {
  U32 table[8];
  for (U32 i = 0; i < 8; ++i)
    table[(i + a) % 8] = i * b;
  return table[b % 8];
}())

KILN_FORMULA(arithmetic, float, float, __builtin_fmaf(a, b, 0.1F) * a - b / (a + 3))
KILN_FORMULA(arithmeticWide, float, float, static_cast<float>(double{a} * 0.1 + b))
KILN_FORMULA(roots, float, float, __builtin_sqrtf(__builtin_fabsf(a)) + 1 / -b)
KILN_FORMULA(extremes, float, float, __builtin_fmaxf(a, 1) - __builtin_fminf(a, b))
KILN_FORMULA(extremesWithNan, float, float, __builtin_elementwise_maximum(a, b))
KILN_FORMULA(sign, float, float, __builtin_copysignf(a, b))
KILN_FORMULA(compareReals, int, float,
             (a < b) + 2 * !(a >= b) + 4 * (a != b) + 8 * __builtin_isnan(a) +
                 16 * __builtin_isfinite(b) + 32 * __builtin_islessgreater(a, b))
KILN_FORMULA(wholeNumbers, float, float,
             __builtin_floorf(a) + __builtin_ceilf(b) + __builtin_rintf(a / 2) +
                 __builtin_truncf(b))
KILN_FORMULA(toInteger, int, float, __builtin_fabsf(a) < 1e9F ? static_cast<int>(a) : 0)
KILN_FORMULA(fromIntegers, float, int,
             static_cast<float>(a) + static_cast<float>(U32(b)) - static_cast<float>(long{a} * b))
KILN_FORMULA(throughHalf, float, float, static_cast<_Float16>(a))
KILN_FORMULA(throughPairs, float, float, [&] {
  using Floats [[gnu::vector_size(8)]] = float;
  using Halves [[gnu::vector_size(4)]] = _Float16;
  auto bits = __builtin_bit_cast(U32, __builtin_convertvector(Floats{a, b}, Halves));
  return a != a || b != b ? 0 : static_cast<float>(bits % 1000003);
}())
