// The instructions that move bits between registers: mov, selp, cvta and prmt.
#include "test/cuda/interpreter/Decoder.h"

namespace kiln::ptx {

static void packRegisters(Warp &warp, const Instruction &self, Mask active) {
  Lanes values{};
  for (int i = 0; i + 1 < self.operandCount; ++i)
    for (int lane = 0; lane < warpLanes; ++lane)
      values[lane] |= extend(warp.operand(self, i + 1)[lane], self.mode, false) << i * self.mode;
  warp.assign(self, 0, values, active);
}

static void unpackRegister(Warp &warp, const Instruction &self, Mask active) {
  Lanes whole = warp.operand(self, self.results), values;
  for (int i = 0; i < self.results; ++i) {
    for (int lane = 0; lane < warpLanes; ++lane)
      values[lane] = whole[lane] >> i * self.mode;
    warp.assign(self, i, values, active);
  }
}

static void decodeMov(Decoder &d) {
  int bits = d.takeType().bits;
  size_t results = std::max<size_t>(d.nextOperand().members.size(), 1);
  d.result(bits / results, results);
  size_t sources = std::max<size_t>(d.nextOperand().members.size(), 1);
  d.source(bits / sources, sources);
  if (results > 1 && sources > 1)
    d.unsupported();
  d.instruction.mode = bits / (results * sources);
  d.instruction.execute = sources > 1 ? packRegisters : unpackRegister;
}

static void selectByPredicate(Warp &warp, const Instruction &self, Mask active) {
  const Lanes &a = warp.operand(self, 1), &b = warp.operand(self, 2), &c = warp.operand(self, 3);
  Lanes values;
  for (int lane = 0; lane < warpLanes; ++lane)
    values[lane] = b[lane] ^ ((a[lane] ^ b[lane]) & -(c[lane] & 1));
  warp.assign(self, 0, values, active);
}

static uint32_t permuteBytes(uint32_t a, uint32_t b, uint32_t selectors) {
  uint32_t result = 0;
  for (int i = 0; i < 4; ++i, selectors >>= 4) {
    uint32_t byte = (uint64_t{b} << 32 | a) >> 8 * (selectors & 7) & 0xff;
    result |= (selectors & 8 ? (byte >> 7) * 0xff : byte) << 8 * i;
  }
  return result;
}

static void decodeCvta(Decoder &d) {
  bool leavesGeneric = d.take("to");
  Space space = d.takeSpace();
  if (space == Space::Generic || !d.take("u64"))
    d.unsupported();
  auto mode = static_cast<uint32_t>(space);
  if (leavesGeneric)
    d.compute([](uint64_t a, Mode from) { return a - windowOf(Space(from)); }, mode);
  else
    d.compute([](uint64_t a, Mode from) { return a + windowOf(Space(from)); }, mode);
}

bool decodeMove(Decoder &d) {
  if (d.opcode == "mov") {
    decodeMov(d);
  } else if (d.opcode == "selp") {
    int bits = d.takeType().bits;
    d.result(bits);
    for (int width : {bits, bits, 1})
      d.source(width);
    d.instruction.execute = selectByPredicate;
  } else if (d.opcode == "cvta") {
    decodeCvta(d);
  } else if (d.opcode == "prmt" && d.take("b32")) {
    d.compute([](uint32_t a, uint32_t b, uint32_t c) { return permuteBytes(a, b, c); });
  } else {
    return false;
  }
  return true;
}

} // namespace kiln::ptx
