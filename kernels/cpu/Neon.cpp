// The 6 x 16 microkernels for AArch64: 24 accumulators, four vectors of the panel and one value of
// the left operand use 29 of the 32 registers.
#include "kernels/cpu/Microkernel.h"

namespace kiln::microkernel {

using NeonF32 = GenericVectors<float, float, float, 6, 4>;
using NeonI8 = GenericVectors<int16_t, int8_t, int32_t, 6, 4>;
using NeonI16 = GenericVectors<int16_t, int16_t, int32_t, 6, 4>;

KILN_DEFINE_MICROKERNEL(NeonF32, multiply<NeonF32>)
KILN_DEFINE_MICROKERNEL(NeonF32Wide, multiplyWide<NeonF32>)
KILN_DEFINE_MICROKERNEL(NeonI8, multiply<NeonI8>)
KILN_DEFINE_MICROKERNEL(NeonI8Wide, multiplyWide<NeonI8>)
KILN_DEFINE_MICROKERNEL(NeonI16, multiply<NeonI16>)
KILN_DEFINE_MICROKERNEL(NeonI16Wide, multiplyWide<NeonI16>)

} // namespace kiln::microkernel
