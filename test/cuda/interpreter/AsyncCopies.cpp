// Implements cp.async. The bytes arrive as late as PTX allows: at the wait that covers the copy.
#include "test/cuda/interpreter/Decoder.h"

namespace kiln::ptx {

/// The operands are the destination, the source, and the number of bytes to read. The rest is
/// zero-filled.
static void startCopies(Warp &warp, const Instruction &self, Mask active) {
  ++warp.block.counts.asyncCopies;
  forEachLane(active, [&](int lane) {
    Warp::Copy copy = {lane, warp.committedGroups[lane], self.bytes,
                       warp.operand(self, 0)[lane] + self.offsets[0]};
    uint32_t read = warp.operand(self, 2)[lane];
    if (read > copy.size)
      throw Fault("a cp.async of {} bytes reads {}", copy.size, read);
    uint64_t source = warp.operand(self, 1)[lane] + self.offsets[1];
    if (read > 0)
      std::memcpy(copy.bytes.data(),
                  warp.checkedAccess(lane, Space::Global, source, copy.size, Access::Read), read);
    warp.checkedAccess(lane, Space::Shared, copy.destination, copy.size, Access::StartCopy);
    warp.copies.push_back(copy);
  });
}

static void commitCopies(Warp &warp, const Instruction &, Mask active) {
  forEachLane(active, [&](int lane) { ++warp.committedGroups[lane]; });
}

/// The mode is the number of most recent groups that may stay pending.
static void awaitCopies(Warp &warp, const Instruction &self, Mask active) {
  std::erase_if(warp.copies, [&](const Warp::Copy &copy) {
    if (!(active >> copy.lane & 1) || copy.group + self.mode >= warp.committedGroups[copy.lane])
      return false;
    std::memcpy(warp.checkedAccess(copy.lane, Space::Shared, copy.destination, copy.size,
                                   Access::FinishCopy),
                copy.bytes.data(), copy.size);
    return true;
  });
}

static void decodeCopyStart(Decoder &d) {
  bool bypassesL1 = d.requireOneOf({"ca", "cg"}) == 1;
  d.requireOneOf({"shared", "shared::cta"});
  d.requireOneOf({"global"});
  d.takeOneOf({"L2::64B", "L2::128B", "L2::256B"});
  d.address(Space::Shared, 16);
  d.address(Space::Global, 16);
  uint32_t size = d.literal();
  if (size != 16 && (bypassesL1 || (size != 4 && size != 8)))
    d.unsupported();
  d.hasOperand() ? d.source(32) : d.constant(size);
  d.kernel.sharedGranule = std::min(d.kernel.sharedGranule, size);
  d.kernel.globalGranule = std::min(d.kernel.globalGranule, size);
  d.instruction.bytes = size;
  d.instruction.execute = startCopies;
}

bool decodeAsyncCopy(Decoder &d) {
  if (d.opcode != "cp" || !d.take("async"))
    return false;
  if (d.take("commit_group")) {
    d.instruction.execute = commitCopies;
  } else if (d.take("wait_group")) {
    d.instruction.mode = d.literal();
    d.instruction.execute = awaitCopies;
  } else if (d.take("wait_all")) {
    d.instruction.execute = [](Warp &warp, const Instruction &self, Mask active) {
      commitCopies(warp, self, active);
      awaitCopies(warp, self, active);
    };
  } else {
    decodeCopyStart(d);
  }
  return true;
}

} // namespace kiln::ptx
