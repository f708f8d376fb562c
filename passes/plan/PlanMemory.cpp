// Gives each buffer an offset. Globals are laid out one after another. In an arena the largest
// buffers are placed first, each at the lowest offset that is free for its whole live range.
#include "passes/Passes.h"

using namespace mlir;

namespace kiln {

#define GEN_PASS_DEF_PLANMEMORY
#include "passes/Passes.h.inc"

namespace {

/// A buffer with the indices of the first and the last launch during which it is live.
struct LiveRange {
  plan::AllocOp buffer;
  int64_t size = 0;
  int64_t first = std::numeric_limits<int64_t>::max();
  int64_t last = 0;
  int64_t offset = 0;
};

std::vector<LiveRange> findLiveRanges(plan::EntryOp entry, int64_t alignment) {
  DenseMap<Operation *, int64_t> times;
  for (Operation &op : *entry.getBody())
    if (isa<plan::LaunchOp, plan::CollectiveOp>(op))
      times.try_emplace(&op, times.size());

  std::vector<LiveRange> ranges;
  for (plan::AllocOp buffer : entry.getOps<plan::AllocOp>()) {
    LiveRange &range = ranges.emplace_back(LiveRange{buffer});
    range.size = llvm::alignTo(buffer.getByteSize(), alignment);
    for (Operation *launch : buffer->getUsers()) {
      range.first = std::min(range.first, times[launch]);
      range.last = std::max(range.last, times[launch]);
    }
    if (buffer.getInput())
      range.first = 0;
    if (buffer.isPort())
      range.last = times.size();
  }
  return ranges;
}

void planArena(plan::EntryOp entry, int64_t alignment) {
  std::vector<LiveRange> ranges = findLiveRanges(entry, alignment);
  llvm::sort(ranges, [](const LiveRange &a, const LiveRange &b) {
    return a.size != b.size ? a.size > b.size : a.buffer->isBeforeInBlock(b.buffer);
  });

  std::vector<const LiveRange *> placed; // In order of offset.
  int64_t arena = 0;
  for (LiveRange &range : ranges) {
    for (const LiveRange *other : placed) {
      if (other->last < range.first || range.last < other->first)
        continue;
      if (range.offset + range.size <= other->offset)
        break;
      range.offset = std::max(range.offset, other->offset + other->size);
    }
    placed.insert(std::ranges::upper_bound(placed, range.offset, {}, &LiveRange::offset), &range);
    range.buffer.setOffset(range.offset);
    arena = std::max(arena, range.offset + range.size);
  }
  entry.setArena(arena);
}

struct PlanMemory : impl::PlanMemoryBase<PlanMemory> {
  using Base::Base;

  void runOnOperation() override {
    DenseMap<plan::Storage, int64_t> ends;
    for (auto global : getOperation().getOps<plan::GlobalOp>()) {
      if (global.getStorage() == plan::Storage::Checkpoint)
        continue;
      int64_t &end = ends[global.getStorage()];
      global.setOffset(end);
      end += llvm::alignTo(kernel::getByteSize(global.getType()), alignment.getValue());
    }
    for (auto entry : getOperation().getOps<plan::EntryOp>())
      planArena(entry, alignment);
  }
};

} // namespace
} // namespace kiln
