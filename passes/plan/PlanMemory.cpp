// Gives each buffer an offset. Globals lie one after another. In an arena the largest buffers are
// placed first, each at the lowest offset that no buffer live at the same time takes.
#include "passes/Passes.h"

using namespace mlir;

namespace kiln {

#define GEN_PASS_DEF_PLANMEMORY
#include "passes/Passes.h.inc"

namespace {

/// A buffer is live from one launch to another, both included.
struct Tenancy {
  plan::AllocOp buffer;
  int64_t size = 0;
  int64_t first = std::numeric_limits<int64_t>::max();
  int64_t last = 0;
  int64_t offset = 0;
};

std::vector<Tenancy> findTenancies(plan::EntryOp entry, int64_t alignment) {
  DenseMap<Operation *, int64_t> times;
  for (Operation &op : *entry.getBody())
    if (isa<plan::LaunchOp, plan::CollectiveOp>(op))
      times.try_emplace(&op, times.size());

  std::vector<Tenancy> tenancies;
  for (plan::AllocOp buffer : entry.getOps<plan::AllocOp>()) {
    Tenancy &tenancy = tenancies.emplace_back(Tenancy{buffer});
    tenancy.size = llvm::alignTo(buffer.getByteSize(), alignment);
    for (Operation *launch : buffer->getUsers()) {
      tenancy.first = std::min(tenancy.first, times[launch]);
      tenancy.last = std::max(tenancy.last, times[launch]);
    }
    if (buffer.getInput())
      tenancy.first = 0;
    if (buffer.isPort())
      tenancy.last = times.size();
  }
  return tenancies;
}

void planArena(plan::EntryOp entry, int64_t alignment) {
  std::vector<Tenancy> tenancies = findTenancies(entry, alignment);
  llvm::sort(tenancies, [](const Tenancy &a, const Tenancy &b) {
    return a.size != b.size ? a.size > b.size : a.buffer->isBeforeInBlock(b.buffer);
  });

  std::vector<const Tenancy *> placed; // In order of offset.
  int64_t arena = 0;
  for (Tenancy &tenancy : tenancies) {
    for (const Tenancy *other : placed) {
      if (other->last < tenancy.first || tenancy.last < other->first)
        continue;
      if (tenancy.offset + tenancy.size <= other->offset)
        break;
      tenancy.offset = std::max(tenancy.offset, other->offset + other->size);
    }
    placed.insert(std::ranges::upper_bound(placed, tenancy.offset, {}, &Tenancy::offset), &tenancy);
    tenancy.buffer.setOffset(tenancy.offset);
    arena = std::max(arena, tenancy.offset + tenancy.size);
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
