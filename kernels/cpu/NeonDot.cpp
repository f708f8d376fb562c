// A 6 x 16 tile on `sdot`, which adds the products of four pairs of signed bytes to each sum.
#include "kernels/cpu/Microkernel.h"

#include <arm_neon.h>

namespace kiln::tile {

struct NeonDotI8 {
  using Left = int8_t;
  using Right = int8_t;
  using Sums = int32x4_t;
  static constexpr int maxRows = 6, vectors = 4, group = 4;

  static Sums step(Sums sums, const Left *lhs, const Right *panel) {
    return vdotq_s32(sums, load<int8x16_t>(panel), broadcastWord<int8x16_t>(lhs));
  }
};

KILN_DEFINE_TILE(NeonDotI8, multiply<NeonDotI8>)

} // namespace kiln::tile
