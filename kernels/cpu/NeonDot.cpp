// A 6 x 16 microkernel for `sdot`, which adds a dot product of four signed bytes to each lane.
#include "kernels/cpu/Microkernel.h"

#include <arm_neon.h>

namespace kiln::microkernel {

struct NeonDotI8 {
  using Left = int8_t;
  using Right = int8_t;
  using Accumulator = int32x4_t;
  static constexpr int maxRows = 6, vectors = 4, group = 4;

  static Accumulator step(Accumulator acc, const Left *lhs, const Right *panel) {
    return vdotq_s32(acc, load<int8x16_t>(panel), broadcastWord<int8x16_t>(lhs));
  }
};

KILN_DEFINE_MICROKERNEL(NeonDotI8, multiply<NeonDotI8>)
KILN_DEFINE_MICROKERNEL(NeonDotI8Wide, multiplyWide<NeonDotI8>)

} // namespace kiln::microkernel
