// The microkernels that are also tested against the scalar model of their intrinsics.
#include "kernels/cpu/Amx.cpp"
#include "kernels/cpu/Avx2.cpp"
#include "kernels/cpu/Avx512.cpp"
#include "kernels/cpu/Avx512Bf16.cpp"
#include "kernels/cpu/Avx512Vnni.cpp"
#include "kernels/cpu/AvxVnni.cpp"
#include "test/microkernels/Memory.h"
