// Both AVX-512 tiles on the scalar model of their instructions, for `kiln compile --tile_model`.
#include "kernels/cpu/Avx512.cpp"
#include "kernels/cpu/Avx512Bf16.cpp"
