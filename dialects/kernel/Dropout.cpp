// A counter-based random number generator on 32-bit lanes. Its exact bits must not change, or a
// resumed training run would get different masks.
#include "dialects/kernel/Dropout.h"

#include <cmath>

namespace kiln::kernel {

static constexpr auto goldenRatio = static_cast<int32_t>(0x9e3779b9);

/// MurmurHash3's finaliser, in which each input bit flips each output bit half of the time.
static Expr mixBits(Expr bits) {
  bits = (bits ^ (bits >> 16)) * static_cast<int32_t>(0x85ebca6b);
  bits = (bits ^ (bits >> 13)) * static_cast<int32_t>(0xc2b2ae35);
  return bits ^ (bits >> 16);
}

/// The inverse of mixBits. The multipliers are the inverses of mixBits' multipliers, modulo 2^32.
static Expr unmixBits(Expr bits) {
  bits = (bits ^ (bits >> 16)) * static_cast<int32_t>(0x7ed1b41d);
  bits = (bits ^ (bits >> 13) ^ (bits >> 26)) * static_cast<int32_t>(0xa5cb9243);
  return bits ^ (bits >> 16);
}

Expr getDropoutFactor(Expr rngKeys, Expr key, Expr position, double rate) {
  Expr start = mixBits(rngKeys ^ key);
  Expr random = mixBits(start + position * goldenRatio) >> 8;
  return select(random < std::llround(rate * (1 << 24)), 0.0, 1 / (1 - rate));
}

Expr advanceRng(Expr rngKeys, Expr key, Expr offset) {
  return unmixBits(mixBits(rngKeys ^ key) + offset * goldenRatio) ^ key;
}

} // namespace kiln::kernel
