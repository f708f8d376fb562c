// Sets up each block in turn, and runs its warps from barrier to barrier.
#include "test/cuda/interpreter/Grid.h"

#include "test/cuda/interpreter/Types.h"

#include <algorithm>
#include <numeric>
#include <random>

namespace kiln::ptx {
namespace {

/// The first slot of each three-dimensional special register, and the slot of %laneid.
enum SpecialSlot { ThreadIndex = 0, BlockSize = 3, BlockIndex = 6, GridSize = 9, LaneIndex = 12 };

uint64_t volume(const Extent &extent) { return uint64_t{extent[0]} * extent[1] * extent[2]; }

std::array<uint64_t, 3> coordinates(uint64_t index, const Extent &extent) {
  return {index % extent[0], index / extent[0] % extent[1], index / extent[0] / extent[1]};
}

class GridRun {
public:
  GridRun(const Kernel &kernel, const Grid &grid, GlobalMemory &memory)
      : grid(grid), block{kernel, memory, grid.parameters} {
    block.launchStart = memory.nextTick();
    random.seed(block.launchStart / tick);
    block.shared.resize(kernel.sharedBytes + grid.dynamicSharedBytes);
    block.sharedShadows.resize(block.shared.size() / kernel.sharedGranule);
    size_t count = (volume(grid.threads) + warpLanes - 1) / warpLanes;
    Lanes poisoned;
    poisoned.fill(~uint64_t{0});
    registers.assign(count * kernel.slots, poisoned);
    warps.reserve(count);
    for (uint32_t i = 0; i < count; ++i)
      order.push_back(&addWarp(i));
  }

  Counts run() {
    std::vector<uint64_t> blocks(volume(grid.blocks));
    std::iota(blocks.begin(), blocks.end(), 0);
    std::ranges::shuffle(blocks, random);
    for (uint64_t index : blocks)
      runBlock(coordinates(index, grid.blocks));
    return block.counts;
  }

private:
  Warp &addWarp(uint32_t index) {
    const Kernel &kernel = block.kernel;
    std::span own = std::span(registers).subspan(size_t{index} * kernel.slots, kernel.slots);
    for (auto [slot, value] : kernel.constants)
      own[slot].fill(value);
    for (int axis = 0; axis < 3; ++axis) {
      own[BlockSize + axis].fill(grid.threads[axis]);
      own[GridSize + axis].fill(grid.blocks[axis]);
      for (int lane = 0; lane < warpLanes; ++lane)
        own[ThreadIndex + axis][lane] = coordinates(index * warpLanes + lane, grid.threads)[axis];
    }
    std::iota(own[LaneIndex].begin(), own[LaneIndex].end(), 0);
    warps.push_back({block, index * warpLanes, own});
    return warps.back();
  }

  void restart(Warp &warp, const std::array<uint64_t, 3> &position) {
    for (int axis = 0; axis < 3; ++axis)
      warp.registers[BlockIndex + axis].fill(position[axis]);
    uint64_t lanes = std::min<uint64_t>(volume(grid.threads) - warp.firstThread, warpLanes);
    warp.alive = allLanes >> (warpLanes - lanes);
    warp.paths = {{0, warp.alive}};
    warp.local.assign(size_t{block.kernel.localBytes} * warpLanes, std::byte{poison});
    warp.copies.clear();
    warp.committedGroups = {};
    warp.products.clear();
    warp.mayStartProducts = warp.hasUnfencedWrites = false;
  }

  void runBlock(const std::array<uint64_t, 3> &position) {
    std::ranges::fill(block.shared, std::byte{poison});
    block.start = block.global.nextTick();
    for (Warp &warp : warps)
      restart(warp, position);
    while (std::ranges::any_of(warps, &Warp::alive)) {
      block.now = block.lastBarrier = block.global.nextTick();
      block.hasUnfencedWrites = std::ranges::any_of(warps, &Warp::hasUnfencedWrites);
      std::ranges::shuffle(order, random);
      for (Warp *warp : order) {
        try {
          warp->run();
        } catch (const Fault &fault) {
          throw Fault("kernel {}, line {}, block ({}, {}, {}): {}", block.kernel.name,
                      warp->current->line, position[0], position[1], position[2], fault.what());
        }
      }
    }
  }

  const Grid &grid;
  Block block;
  std::vector<Lanes> registers;
  std::vector<Warp> warps;
  std::vector<Warp *> order;
  // NOLINTNEXTLINE(bugprone-random-generator-seed): a failure must repeat.
  std::minstd_rand random;
};

} // namespace

Counts runGrid(const Kernel &kernel, const Grid &grid, GlobalMemory &memory) {
  return GridRun(kernel, grid, memory).run();
}

} // namespace kiln::ptx
