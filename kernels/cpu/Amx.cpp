// The 32 x 64 microkernels for AMX, which compute 32 columns at a time. Tile registers 0 to 3 hold
// 16 x 16 accumulators each, 4 and 5 the upper and lower rows of the left operand, and 6 and 7 the
// panel.
#include "kernels/cpu/Microkernel.h"

#include <immintrin.h>

namespace kiln::microkernel {

/// The size of a tile register.
constexpr int64_t registerRows = 16, rowBytes = 64;

/// What `ldtilecfg` reads.
struct alignas(64) Configuration {
  uint8_t palette, startRow, reserved[14];
  uint16_t bytes[16];
  uint8_t rows[16];
};

/// A tile register cannot have zero rows, so an unused one is given one.
[[gnu::always_inline]] inline Configuration configure(int64_t rows) {
  auto upper = static_cast<uint8_t>(rows < registerRows ? rows : registerRows);
  auto lower = static_cast<uint8_t>(rows > registerRows ? rows - registerRows : 1);
  return {1,
          0,
          {},
          {rowBytes, rowBytes, rowBytes, rowBytes, rowBytes, rowBytes, rowBytes, rowBytes},
          {upper, upper, lower, lower, upper, lower, registerRows, registerRows}};
}

// The registers' numbers must be literals.
#define KILN_AMX_STEP(accumulators, left, right)                                                   \
  if constexpr (ElementBytes == 1)                                                                 \
    _tile_dpbssd(accumulators, left, right);                                                       \
  else                                                                                             \
    _tile_dpbf16ps(accumulators, left, right)

template <int64_t ElementBytes>
[[gnu::always_inline]] inline void multiplyOnAmx(KILN_MICROKERNEL_PARAMETERS) {
  // Loading a configuration takes over a hundred cycles, and the previous call has usually left the
  // right one.
  Configuration wanted = configure(rows), present;
  _tile_storeconfig(&present);
  // These intrinsics do not tell the compiler that they access memory.
  asm volatile("" : : "r"(&wanted), "r"(&present) : "memory");
  if (present.palette != 1 || load<uint64_t>(present.rows) != load<uint64_t>(wanted.rows) ||
      load<uint64_t>(present.bytes) != load<uint64_t>(wanted.bytes) ||
      load<uint64_t>(present.bytes + 4) != load<uint64_t>(wanted.bytes + 4))
    _tile_loadconfig(&wanted);

  constexpr int64_t panelStride = 4 * rowBytes;
  int64_t leftStride = lhsStride * ElementBytes, stride = accumulatorStride * 4;
  bool hasLower = rows > registerRows;
  for (int64_t half = 0; half < (columns > 32 ? 2 : 1); ++half) {
    const char *left = static_cast<const char *>(lhs);
    const char *right = static_cast<const char *>(panel) + half * 2 * rowBytes;
    char *upper = static_cast<char *>(accumulators) + half * 2 * rowBytes;
    char *lower = upper + (hasLower ? registerRows * stride : 0);
    if (accumulate) {
      _tile_loadd(0, upper, stride);
      _tile_loadd(1, upper + rowBytes, stride);
      _tile_loadd(2, lower, stride);
      _tile_loadd(3, lower + rowBytes, stride);
    } else {
      _tile_zero(0);
      _tile_zero(1);
      _tile_zero(2);
      _tile_zero(3);
    }

#pragma nounroll
    for (const char *end = left + k * ElementBytes; left != end;
         left += rowBytes, right += registerRows * panelStride) {
      // Each half prefetches half of the next panel's lines.
      for (int64_t line = 0; line < registerRows / 2; ++line, prefetch += prefetchStep)
        prefetchToL2(prefetch);
      prefetchNextHint(hints, hintsEnd);
      _tile_loadd(4, left, leftStride);
      _tile_loadd(6, right, panelStride);
      KILN_AMX_STEP(0, 4, 6);
      _tile_loadd(7, right + rowBytes, panelStride);
      KILN_AMX_STEP(1, 4, 7);
      if (hasLower) {
        _tile_loadd(5, left + registerRows * leftStride, leftStride);
        KILN_AMX_STEP(2, 5, 6);
        KILN_AMX_STEP(3, 5, 7);
      }
    }

    _tile_stored(0, upper, stride);
    _tile_stored(1, upper + rowBytes, stride);
    if (hasLower) {
      _tile_stored(2, lower, stride);
      _tile_stored(3, lower + rowBytes, stride);
    }
  }
  drainHints(hints, hintsEnd);
}

KILN_DEFINE_MICROKERNEL(AmxBf16, multiplyOnAmx<2>)
KILN_DEFINE_MICROKERNEL(AmxI8, multiplyOnAmx<1>)

} // namespace kiln::microkernel
