// The 4 x 8 microkernels, for any CPU with sixteen 128-bit registers.
#include "kernels/cpu/Microkernel.h"

namespace kiln::microkernel {

using PortableF32 = GenericVectors<float, float, float, 4, 2>;
using PortableI8 = GenericVectors<int16_t, int8_t, int32_t, 4, 2>;
using PortableI16 = GenericVectors<int16_t, int16_t, int32_t, 4, 2>;

KILN_DEFINE_MICROKERNEL(PortableF32, multiply<PortableF32>)
KILN_DEFINE_MICROKERNEL(PortableF32Wide, multiplyWide<PortableF32>)
KILN_DEFINE_MICROKERNEL(PortableI8, multiply<PortableI8>)
KILN_DEFINE_MICROKERNEL(PortableI8Wide, multiplyWide<PortableI8>)
KILN_DEFINE_MICROKERNEL(PortableI16, multiply<PortableI16>)
KILN_DEFINE_MICROKERNEL(PortableI16Wide, multiplyWide<PortableI16>)

} // namespace kiln::microkernel
