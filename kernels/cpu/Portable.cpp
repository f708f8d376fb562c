// A 4 x 8 tile for any processor with sixteen 128-bit registers.
#include "kernels/cpu/Tile.h"

namespace {

struct Portable {
  using Element = float;
  using Sums = float __attribute__((vector_size(16)));
  static constexpr int maxRows = 4, vectors = 2, group = 1;

  static Sums step(Sums sums, const float *lhs, const float *panel) {
    return sums + *lhs * *reinterpret_cast<const Sums *>(panel);
  }
};

} // namespace

KILN_DEFINE_TILE(kilnTileF32, Portable)
