// Executes a warp. When lanes diverge, those at the earliest instruction run first, so that they
// reconverge where their paths meet.
#include "test/cuda/interpreter/Warp.h"

#include "test/cuda/interpreter/Types.h"

#include <algorithm>

namespace kiln::ptx {

/// The limit between two barriers, which takes a few seconds to reach.
static constexpr uint64_t maxBackwardBranches = 1 << 22;

void Warp::schedule(Path path) {
  if (!path.lanes)
    return;
  auto place = std::ranges::lower_bound(paths, path.next, {}, &Path::next);
  if (place != paths.end() && place->next == path.next)
    *place = {path.next, path.lanes | place->lanes};
  else
    paths.insert(place, path);
}

Mask Warp::guardedLanes(const Instruction &instruction, Mask lanes) const {
  if (instruction.guard == noSlot)
    return lanes;
  const Lanes &guard = registers[instruction.guard];
  Mask holds = 0;
  for (int lane = 0; lane < warpLanes; ++lane)
    holds |= (guard[lane] & 1) << lane;
  return lanes & (instruction.negatesGuard ? ~holds : holds);
}

Mask Warp::awaitedLanes(const Instruction &instruction, Mask active) const {
  if (instruction.flow != Flow::Members)
    return instruction.flow == Flow::Barrier ? alive : allLanes;
  const Lanes &members = operand(instruction, instruction.operandCount - 1);
  Mask awaited = 0;
  forEachLane(active, [&](int lane) {
    if (!(members[lane] >> lane & 1))
      throw Fault("thread {} is not in its own member mask", firstThread + lane);
    awaited |= members[lane];
  });
  return awaited & alive;
}

/// Runs a path until it ends, splits, waits or meets another. Returns true at a barrier.
bool Warp::follow(Path path, uint64_t &budget) {
  auto ahead = std::ranges::upper_bound(paths, path.next, {}, &Path::next);
  uint32_t meeting = ahead == paths.end() ? ~0U : ahead->next;
  while (path.next != meeting) {
    const Instruction &instruction = *(current = &block.kernel.code[path.next++]);
    Mask active = guardedLanes(instruction, path.lanes);
    ++block.counts.instructions;
    if (!active)
      continue;
    if (instruction.flow == Flow::Branch) {
      if (instruction.mode < path.next && budget-- == 0)
        throw Fault("a loop does not end");
      schedule({instruction.mode, active});
      path.lanes &= ~active;
      break;
    }
    if (instruction.flow == Flow::Exit) {
      alive &= ~active;
      path.lanes &= ~active;
      for (Path &other : paths)
        other.isWaiting = false;
      break;
    }
    if (instruction.flow != Flow::Next && awaitedLanes(instruction, active) & ~active) {
      path = {path.next - 1, path.lanes, /*isWaiting=*/true};
      break;
    }
    if (instruction.flow == Flow::Barrier) {
      schedule(path);
      return true;
    }
    instruction.execute(*this, instruction, active);
  }
  schedule(path);
  return false;
}

void Warp::run() {
  for (uint64_t budget = maxBackwardBranches; !paths.empty();) {
    auto ready = std::ranges::find(paths, false, &Path::isWaiting);
    if (ready == paths.end()) {
      current = &block.kernel.code[paths[0].next];
      throw Fault("the lanes {:#010x} of warp {} wait here for others that never come",
                  paths[0].lanes, firstThread / warpLanes);
    }
    Path path = {ready->next, ready->lanes};
    paths.erase(ready);
    if (follow(path, budget))
      return;
  }
}

static std::byte *within(std::span<std::byte> memory, uint64_t address, uint32_t size,
                         const char *name) {
  if (address > memory.size() || size > memory.size() - address)
    throw Fault("{} bytes at {} are out of the bounds of {} bytes of {}", size,
                static_cast<int64_t>(address), memory.size(), name);
  return memory.data() + address;
}

std::byte *Warp::checkedAccess(int lane, Space space, uint64_t address, uint32_t size,
                               Access access, const void *value) {
  if (space == Space::Generic) {
    space = static_cast<Space>(address >> 60);
    space = space > Space::Global && space <= Space::Parameter ? space : Space::Global;
    address -= windowOf(space);
  } else if (space != Space::Global) {
    address = static_cast<uint32_t>(address);
  }
  if (address & (size - 1))
    throw Fault("thread {} has a misaligned address, {:#x}, for {} bytes", firstThread + lane,
                address, size);
  if (space == Space::Parameter && access != Access::Read)
    throw Fault("a kernel's parameters cannot be written");
  if (space == Space::Parameter)
    return within(block.parameters, address, size, "parameters");
  if (size_t own = block.kernel.localBytes; space == Space::Local)
    return within(std::span(local).subspan(lane * own, own), address, size, "local memory");

  bool isShared = space == Space::Shared;
  hasUnfencedWrites |= isShared && access != Access::Read && access != Access::StartCopy;
  int shift = std::countr_zero(isShared ? block.kernel.sharedGranule : block.kernel.globalGranule);
  std::byte *bytes = isShared ? within(block.shared, address, size, "shared memory")
                              : block.global.at(address, size);
  Shadow *shadows =
      isShared ? &block.sharedShadows[address >> shift] : block.global.shadowAt(address, shift);
  RaceChecker view = {isShared ? block.start : block.launchStart, block.start, block.lastBarrier,
                      lastBarrier, block.now + firstThread + lane};
  if (value && shadows[0].write >= view.memoryStart && std::memcmp(bytes, value, size) == 0)
    access = Access::Rewrite;
  for (uint32_t i = 0; i < size >> shift; ++i)
    view.record(shadows[i], access);
  return bytes;
}

} // namespace kiln::ptx
