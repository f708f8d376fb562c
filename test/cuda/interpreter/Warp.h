// The state of a running block and of its warps.
#pragma once

#include "test/cuda/interpreter/GlobalMemory.h"
#include "test/cuda/interpreter/Module.h"

#include <bit>
#include <span>

namespace kiln::ptx {

/// One register's value in every lane.
struct alignas(64) Lanes : std::array<uint64_t, warpLanes> {};

/// How many instructions whole warps have executed.
struct Counts {
  uint64_t instructions = 0, mmaInstructions = 0, asyncCopies = 0;
};

struct Block {
  const Kernel &kernel;
  GlobalMemory &global;
  std::vector<std::byte> parameters, shared;
  std::vector<Shadow> sharedShadows;
  Stamp launchStart = 0, start = 0, lastBarrier = 0, now = 0;
  Counts counts;
  /// Whether any warp had such writes at the last barrier.
  bool hasUnfencedWrites = false;
};

/// The base of a state space's window in the generic address space.
constexpr uint64_t windowOf(Space space) {
  return space > Space::Global ? static_cast<uint64_t>(space) << 60 : 0;
}

template <typename Visit>
void forEachLane(Mask lanes, Visit visit) {
  for (; lanes; lanes &= lanes - 1)
    visit(std::countr_zero(lanes));
}

struct Warp {
  /// A group of lanes that are at the same instruction.
  struct Path {
    uint32_t next;
    Mask lanes;
    bool isWaiting = false;
  };

  /// One lane's cp.async, with the bytes that its wait will deliver.
  struct Copy {
    int lane;
    uint32_t group, size;
    uint64_t destination;
    std::array<std::byte, 16> bytes;
  };

  /// A wgmma that has started, with the values of its operands apart from the accumulators.
  struct Product {
    explicit Product(const Instruction *instruction) : instruction(instruction) {}

    const Instruction *instruction;
    std::vector<Lanes> sources;
    bool isCommitted = false;
  };

  /// Runs until all lanes have exited or reached a barrier.
  void run();

  /// Checks an access for bounds, alignment and races, and returns the host pointer. A write passes
  /// the `value` that it will store.
  std::byte *checkedAccess(int lane, Space space, uint64_t address, uint32_t size, Access access,
                           const void *value = nullptr);

  const Lanes &operand(const Instruction &instruction, int index) const {
    return registers[instruction.operands[index]];
  }

  void assign(const Instruction &instruction, int index, const Lanes &values, Mask active) {
    Lanes &result = registers[instruction.operands[index]];
    if (active == allLanes)
      result = values;
    else
      forEachLane(active, [&](int lane) { result[lane] = values[lane]; });
  }

  Block &block;
  uint32_t firstThread;
  std::span<Lanes> registers;
  std::vector<std::byte> local;
  Mask alive = 0;
  std::vector<Path> paths;
  /// The instruction last started.
  const Instruction *current = nullptr;
  Stamp lastBarrier = 0;
  std::vector<Copy> copies;
  std::array<uint32_t, warpLanes> committedGroups{};
  std::vector<Product> products;
  /// Whether a wgmma.fence has come since the last wait.
  bool mayStartProducts = false;
  /// Whether it has written shared memory since its last fence.proxy.async.
  bool hasUnfencedWrites = false;

private:
  void schedule(Path path);
  bool follow(Path path, uint64_t &budget);
  Mask guardedLanes(const Instruction &instruction, Mask lanes) const;
  Mask awaitedLanes(const Instruction &instruction, Mask active) const;
};

} // namespace kiln::ptx
