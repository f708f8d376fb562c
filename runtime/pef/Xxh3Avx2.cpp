// XXH3 compiled for AVX2. It includes nothing else, since the linker could choose this file's copy
// of an inline function for CPUs without AVX2.
#ifdef __x86_64__
#define XXH_INLINE_ALL
#include <xxhash.h>

namespace kiln::pef {

uint64_t xxh3Avx2(const void *data, size_t size) { return XXH3_64bits(data, size); }

} // namespace kiln::pef
#endif
