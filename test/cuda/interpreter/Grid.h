// Runs all blocks of a kernel launch to completion.
#pragma once

#include "test/cuda/interpreter/Warp.h"

namespace kiln::ptx {

using Extent = std::array<uint32_t, 3>;

struct Grid {
  Extent blocks, threads;
  uint32_t dynamicSharedBytes = 0;
  /// Laid out as Kernel::parameters says.
  std::vector<std::byte> parameters;
};

/// Blocks run in a shuffled order, and so do a block's warps after each barrier. A Fault names the
/// kernel, the line and the block.
Counts runGrid(const Kernel &kernel, const Grid &grid, GlobalMemory &memory);

} // namespace kiln::ptx
