// Tests a microkernel on small integers, where all arithmetic is exact and the test can ask for
// equality. The program's argument names the microkernel. It exits with 0 if all results are equal,
// 1 if not, and 2 if it has no such microkernel.
#include "kernels/cpu/Microkernel.h"
#include "test/microkernels/Memory.h"

namespace {

using Microkernel = void(KILN_MICROKERNEL_PARAMETERS);

struct Shape {
  int64_t rows, columns, group, kUnit;
  bool isAcc16 = false;
};

/// uint16_t stands for bf16, whose integers are exact up to 256.
template <typename Element>
Element encode(int value) {
  if constexpr (__is_same(Element, uint16_t))
    return __builtin_bit_cast(uint32_t, static_cast<float>(value)) >> 16;
  else
    return static_cast<Element>(value);
}

struct Interval {
  int min, max;
};

constexpr Interval floats{-255, 255};

/// The values of an operand of type `Element` whose microkernel has panels of `Right`. Those of
/// int16 are as large as the longest K of `isExactOnce` allows.
template <typename Element, typename Right>
constexpr Interval values = __is_same(Right, int16_t)     ? Interval{-3300, 3300}
                            : !__is_same(Right, int8_t)   ? floats
                            : __is_same(Element, uint8_t) ? Interval{0, 255}
                                                          : Interval{-128, 127};

/// Values are random, or all at one end of their range, where an accumulator might saturate.
enum Draw { Random, Min, Max };

int draw(Interval range, Draw kind, uint32_t &state) {
  state = state * 1664525 + 1013904223;
  if (kind == Random)
    return range.min + static_cast<int>(state >> 8) % (range.max - range.min + 1);
  return kind == Min ? range.min : range.max;
}

/// Keeps each set of four weights within the bound of `u8s8_acc16`. In some columns all four get a
/// quarter of the range, and in the others one gets all of it.
int fitAcc16(int weight, int64_t step, int64_t column) {
  int64_t indexInSet = step % 8 / 4 * 2 + step % 2;
  return column % 8 >= 4 ? weight / 4 : indexInSet == column % 4 ? weight : 0;
}

constexpr int64_t maxRows = 33, maxK = 192, stride = 256;

/// Also checks that no other row, and nothing past the panel, is written.
template <typename Left, typename Right, typename Accumulator>
bool isExactOnce(Microkernel *microkernel, Shape shape, int64_t rows, int64_t columns, int64_t k,
                 bool accumulate, Draw leftKind, Draw rightKind) {
  alignas(64) Left lhs[maxRows][stride];
  alignas(64) Right panel[maxK * 64];
  alignas(64) Accumulator accumulators[maxRows][stride], expected[maxRows][stride];
  uint32_t state = rows * 1000 + k;
  for (int64_t i = 0; i < maxRows; ++i)
    for (int64_t j = 0; j < stride; ++j) {
      accumulators[i][j] = static_cast<Accumulator>(draw(floats, Random, state));
      expected[i][j] = i < rows && j < columns && !accumulate ? 0 : accumulators[i][j];
    }
  for (int64_t step = 0; step < k; ++step) {
    int left[maxRows];
    for (int64_t i = 0; i < rows; ++i)
      lhs[i][step] = encode<Left>(left[i] = draw(values<Left, Right>, leftKind, state));
    for (int64_t j = 0; j < shape.columns; ++j) {
      int right = draw(values<Right, Right>, rightKind, state);
      if (shape.isAcc16)
        right = fitAcc16(right, step, j);
      panel[(step / shape.group * shape.columns + j) * shape.group + step % shape.group] =
          encode<Right>(right);
      for (int64_t i = 0; i < rows; ++i)
        expected[i][j] += static_cast<Accumulator>(left[i] * right);
    }
  }
  // A hint need not be a valid address. With a short K there are more hints than iterations.
  const char *hints[8];
  for (const char *&hint : hints)
    hint = nullptr;
  microkernel(rows, columns, k, lhs, stride, panel, accumulators, stride, accumulate, "", 0, hints,
              hints + rows % 8);
  for (int64_t i = 0; i < maxRows; ++i)
    for (int64_t j = 0; j < stride; ++j)
      if (accumulators[i][j] != expected[i][j] && (i >= rows || j < columns || j >= shape.columns))
        return false;
  return true;
}

/// Multiplies vectors of the greatest norm that int16 allows, with all combinations of signs. Each
/// has `count` elements of size `value`, and is accumulated in K blocks.
bool isExactAtFullNorm(Microkernel *microkernel, Shape shape, int16_t value, int64_t count) {
  constexpr int64_t k = 128;
  alignas(64) int16_t lhs[maxRows][k], panel[k * 64];
  alignas(64) int32_t accumulators[maxRows][64];
  auto signOf = [](int64_t index) { return index % 2 == 0 ? 1 : -1; };
  for (int64_t step = 0; step < k; ++step) {
    int element = step < count ? value : 0;
    for (int64_t i = 0; i < shape.rows; ++i)
      lhs[i][step] = static_cast<int16_t>(element * signOf(i));
    for (int64_t j = 0; j < shape.columns; ++j)
      panel[(step / shape.group * shape.columns + j) * shape.group + step % shape.group] =
          static_cast<int16_t>(element * signOf(j));
  }
  for (int64_t first = 0; first < count; first += k)
    microkernel(shape.rows, shape.columns, k, lhs, k, panel, accumulators, 64, first, "", 0,
                nullptr, nullptr);
  for (int64_t i = 0; i < shape.rows; ++i)
    for (int64_t j = 0; j < shape.columns; ++j)
      if (accumulators[i][j] != count * value * value * signOf(i + j))
        return false;
  return true;
}

template <typename Left, typename Right, typename Accumulator>
int check(Microkernel *microkernel, Shape shape) {
  if (!microkernel)
    return 2;
  auto isExact = [&](auto... arguments) {
    return isExactOnce<Left, Right, Accumulator>(microkernel, shape, arguments...);
  };
  const int64_t widths[] = {shape.columns / 2, shape.columns / 2 + 1, shape.columns * 3 / 4,
                            shape.columns * 3 / 4 + 1, shape.columns};
  bool isRight = true;
  for (int64_t rows = 1; rows <= shape.rows; ++rows)
    for (int64_t columns : widths)
      for (int64_t units = 0; units < 6; ++units)
        isRight &= isExact(rows, columns, units / 2 * shape.kUnit, units % 2, Random, Random);
  for (int ends = 0; ends < 4; ++ends)
    isRight &=
        isExact(shape.rows, shape.columns, maxK, true, ends & 1 ? Min : Max, ends & 2 ? Min : Max);
  // The largest elements, and the largest K.
  if constexpr (__is_same(Right, int16_t))
    isRight &= isExactAtFullNorm(microkernel, shape, INT16_MAX, 2) &&
               isExactAtFullNorm(microkernel, shape, 45, 1 << 20);
  return isRight ? 0 : 1;
}

bool areEqual(const char *a, const char *b) {
  for (; *a && *a == *b; ++a)
    ++b;
  return *a == *b;
}

} // namespace

// Each row has the name, the types of the operands and of the accumulators, and the Shape.
#define KILN_MICROKERNELS(ROW)                                                                     \
  ROW(PortableF32, float, float, float, 4, 8, 1, 8)                                                \
  ROW(PortableF32Wide, float, float, float, 4, 64, 1, 8)                                           \
  ROW(PortableI8, int16_t, int8_t, int32_t, 4, 8, 1, 32)                                           \
  ROW(PortableI8Wide, int16_t, int8_t, int32_t, 4, 64, 1, 32)                                      \
  ROW(PortableI16, int16_t, int16_t, int32_t, 4, 8, 1, 16)                                         \
  ROW(PortableI16Wide, int16_t, int16_t, int32_t, 4, 64, 1, 16)                                    \
  ROW(Avx2F32, float, float, float, 6, 16, 1, 8)                                                   \
  ROW(Avx2F32Wide, float, float, float, 6, 64, 1, 8)                                               \
  ROW(Avx2I8, uint8_t, int8_t, int32_t, 3, 16, 4, 32, true)                                        \
  ROW(Avx2I8Wide, uint8_t, int8_t, int32_t, 3, 64, 4, 32, true)                                    \
  ROW(Avx2I16, int16_t, int16_t, int32_t, 5, 16, 2, 16)                                            \
  ROW(Avx2I16Wide, int16_t, int16_t, int32_t, 5, 64, 2, 16)                                        \
  ROW(AvxVnniI8, uint8_t, int8_t, int32_t, 6, 16, 4, 32)                                           \
  ROW(AvxVnniI8Wide, uint8_t, int8_t, int32_t, 6, 64, 4, 32)                                       \
  ROW(AvxVnniI16, int16_t, int16_t, int32_t, 6, 16, 2, 16)                                         \
  ROW(AvxVnniI16Wide, int16_t, int16_t, int32_t, 6, 64, 2, 16)                                     \
  ROW(Avx512F32, float, float, float, 6, 64, 1, 8)                                                 \
  ROW(Avx512I8, uint8_t, int8_t, int32_t, 4, 64, 4, 32, true)                                      \
  ROW(Avx512I16, int16_t, int16_t, int32_t, 5, 64, 2, 8)                                           \
  ROW(Avx512Bf16, uint16_t, uint16_t, float, 6, 64, 2, 8)                                          \
  ROW(Avx512VnniI8, uint8_t, int8_t, int32_t, 6, 64, 4, 32)                                        \
  ROW(Avx512VnniI16, int16_t, int16_t, int32_t, 6, 64, 2, 8)                                       \
  ROW(AmxBf16, uint16_t, uint16_t, float, 32, 64, 2, 32)                                           \
  ROW(AmxI8, int8_t, int8_t, int32_t, 32, 64, 4, 64)                                               \
  ROW(NeonF32, float, float, float, 6, 16, 1, 8)                                                   \
  ROW(NeonF32Wide, float, float, float, 6, 64, 1, 8)                                               \
  ROW(NeonI8, int16_t, int8_t, int32_t, 6, 16, 1, 32)                                              \
  ROW(NeonI8Wide, int16_t, int8_t, int32_t, 6, 64, 1, 32)                                          \
  ROW(NeonI16, int16_t, int16_t, int32_t, 6, 16, 1, 8)                                             \
  ROW(NeonI16Wide, int16_t, int16_t, int32_t, 6, 64, 1, 8)                                         \
  ROW(NeonDotI8, int8_t, int8_t, int32_t, 6, 16, 4, 32)                                            \
  ROW(NeonDotI8Wide, int8_t, int8_t, int32_t, 6, 64, 4, 32)

#define KILN_DECLARE(name, ...) extern "C" [[gnu::weak]] Microkernel kilnMicrokernel##name;
KILN_MICROKERNELS(KILN_DECLARE)

/// `stack` holds the number of arguments, and then their addresses.
extern "C" int checkNamedMicrokernel(const char *const *stack) {
#define KILN_CHECK(name, Left, Right, Accumulator, ...)                                            \
  if (stack[2] && areEqual(stack[2], #name))                                                       \
    return check<Left, Right, Accumulator>(kilnMicrokernel##name, {__VA_ARGS__});
  KILN_MICROKERNELS(KILN_CHECK)
  return 2;
}

#ifdef __x86_64__
// The arch_prctl call requests permission to use AMX. It fails harmlessly on a CPU without AMX.
asm(R"(.text
.globl _start
_start: mov $158, %eax; mov $0x1023, %edi; mov $18, %esi; syscall
        mov %rsp, %rdi; call checkNamedMicrokernel
        mov %eax, %edi; mov $60, %eax; syscall)");
#else
asm(R"(.text
.globl _start
_start: mov x0, sp; bl checkNamedMicrokernel
        mov x8, #93; svc #0)");
#endif
