// The basic types of the interpreter: its exception, and the types of PTX with their C++ values.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <fmt/format.h>
#include <stdexcept>
#include <string_view>
#include <type_traits>

namespace kiln::ptx {

/// What the interpreter throws for PTX that it does not know, or whose behaviour is undefined.
class Fault : public std::runtime_error {
public:
  template <typename... Args>
  explicit Fault(fmt::format_string<Args...> format, Args &&...args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)) {}
};

// The types of PTX, and the C++ values that stand for them.

enum class Kind : uint8_t { Predicate, Bits, Unsigned, Signed, Float, BFloat };

struct Type {
  std::string_view name;
  Kind kind;
  /// The width of the whole register.
  int bits;
  bool isPair = false;

  bool isFloat() const { return kind == Kind::Float || kind == Kind::BFloat; }
};

/// The type with this name, without its dot, or null.
inline const Type *findType(std::string_view name) {
  using enum Kind;
  static constexpr Type types[] = {
      {"pred", Predicate, 1},      {"b8", Bits, 8},       {"b16", Bits, 16},
      {"b32", Bits, 32},           {"b64", Bits, 64},     {"u8", Unsigned, 8},
      {"u16", Unsigned, 16},       {"u32", Unsigned, 32}, {"u64", Unsigned, 64},
      {"s8", Signed, 8},           {"s16", Signed, 16},   {"s32", Signed, 32},
      {"s64", Signed, 64},         {"f16", Float, 16},    {"f32", Float, 32},
      {"f64", Float, 64},          {"bf16", BFloat, 16},  {"f16x2", Float, 32, true},
      {"bf16x2", BFloat, 32, true}};
  for (const Type &type : types)
    if (type.name == name)
      return &type;
  return nullptr;
}

/// The two 16-bit float formats. Narrowing rounds to nearest, ties to even.
struct Half {
  static float widen(uint16_t bits) { return std::bit_cast<_Float16>(bits); }
  static uint16_t narrow(float value) {
    return std::isnan(value) ? 0x7fff : std::bit_cast<uint16_t>(static_cast<_Float16>(value));
  }
};

struct BFloat {
  static float widen(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }
  static uint16_t narrow(float value) {
    auto bits = std::bit_cast<uint32_t>(value);
    return std::isnan(value) ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  }
};

/// An f32 of which the tensor cores ignore the low 13 bits. Narrowing rounds ties away from zero.
struct Tf32 {
  static constexpr uint32_t keptBits = ~uint32_t{0x1fff};

  static float widen(uint32_t bits) { return std::bit_cast<float>(bits & keptBits); }
  static uint32_t narrow(float value) {
    return (std::isnan(value) ? 0x7fffffff : std::bit_cast<uint32_t>(value) + 0x1000) & keptBits;
  }
};

/// A register keeps a value in its low bits. The others are unspecified.
template <typename T>
T fromRegister(uint64_t bits) {
  if constexpr (std::is_same_v<T, bool>)
    return bits & 1;
  else if constexpr (std::is_same_v<T, float>)
    return std::bit_cast<float>(static_cast<uint32_t>(bits));
  else if constexpr (std::is_same_v<T, double>)
    return std::bit_cast<double>(bits);
  else
    return static_cast<T>(bits);
}

template <typename T>
uint64_t toRegister(T value) {
  if constexpr (std::is_same_v<T, float>)
    return std::bit_cast<uint32_t>(value);
  else if constexpr (std::is_same_v<T, double>)
    return std::bit_cast<uint64_t>(value);
  else
    return static_cast<uint64_t>(value);
}

/// Sign-extends or zero-extends the low `bits` of a register.
inline uint64_t extend(uint64_t value, int bits, bool isSigned) {
  value <<= 64 - bits;
  return isSigned ? static_cast<int64_t>(value) >> (64 - bits) : value >> (64 - bits);
}

} // namespace kiln::ptx
