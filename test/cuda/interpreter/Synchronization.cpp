// Implements barriers, thread exit, and warp shuffles and votes.
#include "test/cuda/interpreter/Decoder.h"

namespace kiln::ptx {
namespace {

enum ShuffleMode { Up, Down, Butterfly, Index };

/// A value from an inactive lane is undefined, so it is poisoned here.
void shuffleLanes(Warp &warp, const Instruction &self, Mask active) {
  const Lanes &a = warp.operand(self, self.results), &b = warp.operand(self, self.results + 1),
              &c = warp.operand(self, self.results + 2);
  Lanes values, isInRange;
  for (int lane = 0; lane < warpLanes; ++lane) {
    int step = b[lane] & 31, segment = c[lane] >> 8 & 31, first = lane & segment;
    int limit = first | (c[lane] & 31 & ~segment);
    int from = self.mode == Up          ? lane - step
               : self.mode == Down      ? lane + step
               : self.mode == Butterfly ? lane ^ step
                                        : first | (step & ~segment);
    isInRange[lane] = self.mode == Up ? from >= limit : from <= limit;
    from = isInRange[lane] ? from : lane;
    values[lane] = active >> from & 1 ? a[from] : ~uint64_t{0};
  }
  warp.assign(self, 0, values, active);
  if (self.results == 2)
    warp.assign(self, 1, isInRange, active);
}

void decodeShuffle(Decoder &d) {
  d.requireOneOf({"b32"});
  d.instruction.mode = d.requireOneOf({"up", "down", "bfly", "idx"});
  bool hasPredicate = d.splitPair();
  d.result(32);
  if (hasPredicate)
    d.result(1);
  for (int i = 0; i < 4; ++i)
    d.source(32);
  d.instruction.flow = Flow::Members;
  d.instruction.execute = shuffleLanes;
}

enum VoteMode { All, Any, Ballot };

void voteInWarp(Warp &warp, const Instruction &self, Mask active) {
  Mask trueLanes = 0;
  forEachLane(active, [&](int lane) { trueLanes |= (warp.operand(self, 1)[lane] & 1) << lane; });
  Lanes values;
  for (int lane = 0; lane < warpLanes; ++lane) {
    Mask voters = warp.operand(self, 2)[lane] & active, votes = trueLanes & voters;
    values[lane] = self.mode == All ? votes == voters : self.mode == Any ? votes != 0 : votes;
  }
  warp.assign(self, 0, values, active);
}

void decodeVote(Decoder &d) {
  d.instruction.mode = d.requireOneOf({"all", "any", "ballot"});
  d.result(d.takeType().bits);
  d.source(1);
  d.source(32);
  d.instruction.flow = Flow::Members;
  d.instruction.execute = voteInWarp;
}

void decodeBarrier(Decoder &d) {
  if (!d.take("warp")) {
    d.take("cta");
    d.take("aligned");
    if (d.literal() != 0)
      d.unsupported();
    d.instruction.flow = Flow::Barrier;
    return;
  }
  d.source(32);
  d.instruction.flow = Flow::Members;
  d.instruction.execute = [](Warp &warp, const Instruction &, Mask active) {
    if (active != warp.alive)
      throw Fault("a barrier for part of a warp is not supported");
    warp.lastBarrier = warp.block.now = warp.block.global.nextTick();
  };
}

} // namespace

bool decodeSynchronization(Decoder &d) {
  std::string_view op = d.opcode;
  if (op == "ret" || op == "exit")
    d.instruction.flow = Flow::Exit;
  else if (op == "trap")
    d.instruction.execute = [](Warp &, const Instruction &, Mask) { throw Fault("a trap"); };
  else if ((op == "bar" || op == "barrier") && d.take("sync"))
    decodeBarrier(d);
  else if (op == "shfl" && d.take("sync"))
    decodeShuffle(d);
  else if (op == "vote" && d.take("sync"))
    decodeVote(d);
  else
    return false;
  return true;
}

} // namespace kiln::ptx
