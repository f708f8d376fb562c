// A counter-based random number generator on 32-bit lanes. A change to its bits gives other masks
// to a training run that resumes with a newly compiled artifact.
#include "dialects/kernel/Dropout.h"

#include <cmath>
#include <limits>

namespace kiln::kernel {

static constexpr auto goldenRatio = static_cast<int32_t>(0x9e3779b9);
static constexpr int32_t signBit = std::numeric_limits<int32_t>::min();

/// All but the last step of mixBits.
static Expr startMixing(Expr bits) {
  bits = (bits ^ (bits >> 16)) * static_cast<int32_t>(0x85ebca6b);
  return (bits ^ (bits >> 13)) * static_cast<int32_t>(0xc2b2ae35);
}

/// MurmurHash3's finaliser, in which each input bit flips each output bit half of the time.
static Expr mixBits(Expr bits) {
  bits = startMixing(bits);
  return bits ^ (bits >> 16);
}

/// The inverse of mixBits. The multipliers are the inverses of mixBits' multipliers, modulo 2^32.
static Expr unmixBits(Expr bits) {
  bits = (bits ^ (bits >> 16)) * static_cast<int32_t>(0x7ed1b41d);
  bits = (bits ^ (bits >> 13) ^ (bits >> 26)) * static_cast<int32_t>(0xa5cb9243);
  return bits ^ (bits >> 16);
}

Expr getDropoutSeed(Expr rngKeys, Expr key) { return mixBits(rngKeys ^ key); }

static uint32_t getThreshold(double rate) {
  return static_cast<uint32_t>(std::llround(rate * (1 << 24)) << 8);
}

static int32_t getSignedThreshold(double rate) {
  return static_cast<int32_t>(getThreshold(rate)) ^ signBit;
}

/// The second draw of a pair is the first times the golden ratio, modulo 2^32. Such points cover
/// the square as evenly as any lattice can, so the two decisions are independent to within 1e-8.
static std::array<Expr, 2> drawPair(Expr counter) {
  Expr first = startMixing(counter);
  return {first, first * goldenRatio};
}

/// An element is dropped if its mixed bits, unsigned, are below a threshold. The last step of
/// mixing XORs the high half into the low half. The low half decides only if the high half equals
/// the threshold's, so that constant can stand in for it. Flipping the sign bits makes the
/// comparison a signed one.
Expr DropoutMask::isDropped(Expr seed, Expr position) const {
  if (isPaired) {
    auto [even, odd] = drawPair(seed + (position & ~1) * goldenRatio);
    return select(equal(position & 1, 0), even, odd) < getSignedThreshold(rate);
  }
  Expr bits = startMixing(seed + position * goldenRatio);
  int32_t lastStep = static_cast<int32_t>(getThreshold(rate) >> 16) ^ signBit;
  return (bits ^ lastStep) < getSignedThreshold(rate);
}

std::array<Expr, 2> DropoutMask::isPairDropped(Expr seed, Expr first, Expr offset) const {
  Expr start = seed + first * goldenRatio;
  auto [even, odd] = drawPair(start + offset * goldenRatio);
  return {even < getSignedThreshold(rate), odd < getSignedThreshold(rate)};
}

Expr DropoutMask::getFactor(Expr rngKeys, Expr key, Expr position) const {
  return select(isDropped(getDropoutSeed(rngKeys, key), position), 0.0, 1 / (1 - rate));
}

Expr advanceRng(Expr rngKeys, Expr key, Expr offset) {
  return unmixBits(getDropoutSeed(rngKeys, key) + offset * goldenRatio) ^ key;
}

} // namespace kiln::kernel
