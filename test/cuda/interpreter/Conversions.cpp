// Implements the forms of cvt. Floating-point results round to nearest.
#include "test/cuda/interpreter/Decoder.h"

#include <algorithm>

namespace kiln::ptx {
namespace {

/// Encodes an integer type in one byte of Instruction::mode. The source type uses the low byte.
uint32_t describeInteger(const Type &type) { return type.bits | (type.kind == Kind::Signed) << 7; }

uint64_t extendAs(uint32_t description, uint64_t value) {
  return extend(value, description & 0x7f, description & 0x80);
}

/// An integer's register may be wider than its type, so Decoder::compute cannot be used.
template <auto Convert>
void convertLanes(Warp &warp, const Instruction &self, Mask active) {
  Lanes values;
  for (int lane = 0; lane < warpLanes; ++lane)
    values[lane] = Convert(warp.operand(self, 1)[lane], self.mode);
  warp.assign(self, 0, values, active);
}

uint64_t integerToInteger(uint64_t value, uint32_t mode) {
  return extendAs(mode >> 8, extendAs(mode, value));
}

template <typename Real>
uint64_t integerToFloat(uint64_t value, uint32_t mode) {
  value = extendAs(mode, value);
  return toRegister(mode & 0x80 ? static_cast<Real>(static_cast<int64_t>(value))
                                : static_cast<Real>(value));
}

int takeIntegerRounding(Decoder &d) { return d.requireOneOf({"rni", "rzi", "rmi", "rpi"}); }

template <typename Real>
Real roundToWhole(Real value, uint32_t rounding) {
  return rounding == 0   ? std::rint(value)
         : rounding == 1 ? std::trunc(value)
         : rounding == 2 ? std::floor(value)
                         : std::ceil(value);
}

/// Saturates. NaN becomes zero, or the top bit alone where either type has 64 bits.
template <typename Real>
uint64_t floatToInteger(uint64_t bits, uint32_t mode) {
  Real source = fromRegister<Real>(bits);
  if constexpr (std::is_same_v<Real, float>)
    source = flushed(source, Mode{mode});
  double value = roundToWhole(source, mode & 0xff);
  bool isSigned = mode & 0x8000;
  int width = mode >> 8 & 0x7f;
  uint64_t greatest = ~uint64_t{0} >> (64 - width + isSigned);
  if (std::isnan(value))
    return sizeof(Real) == 8 || width == 64 ? uint64_t{1} << (width - 1) : 0;
  if (value >= static_cast<double>(greatest))
    return greatest;
  if (value >= 0)
    return static_cast<uint64_t>(value);
  return isSigned ? static_cast<int64_t>(std::max(value, -1.0 - greatest)) : 0;
}

template <typename Format>
void decodeNarrowConversion(Decoder &d, const Type &to, const Type &from) {
  if (to.name == "f32" && !from.isPair)
    d.compute([](uint16_t a, Mode how) { return flushed(Format::widen(a), how); }, takeFlush(d));
  else if (from.name != "f32" || !d.take("rn"))
    d.unsupported();
  else if (to.isPair) // The first source goes to the upper half.
    d.compute([](float a, float b) -> uint32_t {
      return uint32_t{Format::narrow(a)} << 16 | Format::narrow(b);
    });
  else
    d.compute([](float a) { return Format::narrow(a); });
}

void decodeFloatConversion(Decoder &d, const Type &to, const Type &from) {
  // An f32 subnormal becomes zero in f16 with or without .ftz.
  if (to.name == "f16" || from.name == "f16")
    d.take("ftz");
  if (to.kind == Kind::BFloat || from.kind == Kind::BFloat)
    decodeNarrowConversion<BFloat>(d, to, from);
  else if (to.name.starts_with("f16") || from.name.starts_with("f16"))
    decodeNarrowConversion<Half>(d, to, from);
  else if (to.bits > from.bits)
    d.compute([](float a, Mode how) -> double { return flushed(a, how); }, takeFlush(d));
  else if (to.bits < from.bits && d.take("rn"))
    d.compute([](double a, Mode how) { return flushed(a, how); }, takeFlush(d));
  else if (to.bits != 32 || from.bits != 32)
    d.unsupported();
  else if (d.take("sat"))
    d.compute([](float a, Mode how) { return a > 0 ? std::min(flushed(a, how), 1.0F) : 0; },
              takeFlush(d));
  else
    d.compute(
        [](float a, Mode how) { return roundToWhole(flushed(a, how), static_cast<uint8_t>(how)); },
        takeIntegerRounding(d) | takeFlush(d));
}

} // namespace

void decodeConversion(Decoder &d) {
  if (d.take("tf32")) {
    for (std::string_view modifier : {"rna", "f32"})
      d.requireOneOf({modifier});
    return d.compute([](float a) { return Tf32::narrow(a); });
  }
  Type to = d.takeType(), from = d.takeType();
  if (to.isFloat() && from.isFloat())
    return decodeFloatConversion(d, to, from);
  d.result(to.bits, 1, /*mayBeWider=*/!to.isFloat());
  d.source(from.bits, 1, /*mayBeWider=*/!from.isFloat());
  Instruction &self = d.instruction;
  self.mode = describeInteger(to) << 8 |
              (from.isFloat() ? takeIntegerRounding(d) | takeFlush(d) : describeInteger(from));
  if (!to.isFloat() && !from.isFloat())
    self.execute = convertLanes<integerToInteger>;
  else if (from.name == "f32")
    self.execute = convertLanes<floatToInteger<float>>;
  else if (from.name == "f64")
    self.execute = convertLanes<floatToInteger<double>>;
  else if (to.name == "f32" && d.take("rn"))
    self.execute = convertLanes<integerToFloat<float>>;
  else if (to.name == "f64" && d.take("rn"))
    self.execute = convertLanes<integerToFloat<double>>;
  else
    d.unsupported();
}

} // namespace kiln::ptx
