// mma and ldmatrix. Both see a fragment as matrices of 8 rows by 16 bytes, one in each register.
// Lane l holds word l mod 4 of row l / 4. The accumulators take two registers for each matrix.
#include "test/cuda/interpreter/Decoder.h"

namespace kiln::ptx {

/// Computes m16n8kK. The operands are the registers of D, A, B and C.
template <typename Format, int K>
static void multiplyFragments(Warp &warp, const Instruction &self, Mask) {
  ++warp.block.counts.mmaInstructions;
  constexpr int perWord = std::is_same_v<Format, Tf32> ? 1 : 2, perRow = 4 * perWord;
  constexpr int blocks = K / perRow, firstA = 4, firstB = firstA + 2 * blocks,
                firstC = firstB + blocks;
  float a[16][K], b[K][8], c[16][8];
  auto accumulator = [&](int lane, int i) -> float & {
    return c[lane / 4 + i / 2 * 8][lane % 4 * 2 + i % 2];
  };
  for (int lane = 0; lane < warpLanes; ++lane) {
    for (int part = 0; part < perWord; ++part) {
      int row = lane / 4, column = lane % 4 * perWord + part;
      auto element = [&](int index) {
        return Format::widen(warp.operand(self, index)[lane] >> 16 * part);
      };
      for (int i = 0; i < 2 * blocks; ++i)
        a[row + i % 2 * 8][column + i / 2 * perRow] = element(firstA + i);
      for (int i = 0; i < blocks; ++i)
        b[column + i * perRow][row] = element(firstB + i);
    }
    for (int i = 0; i < 4; ++i)
      accumulator(lane, i) = fromRegister<float>(warp.operand(self, firstC + i)[lane]);
  }
  for (int k = 0; k < K; ++k)
    for (int m = 0; m < 16; ++m)
      for (int n = 0; n < 8; ++n)
        c[m][n] += a[m][k] * b[k][n];
  for (int i = 0; i < 4; ++i)
    for (int lane = 0; lane < warpLanes; ++lane)
      warp.registers[self.operands[i]][lane] = toRegister(accumulator(lane, i));
}

static void decodeMma(Decoder &d) {
  bool isLong = d.requireOneOf({"m16n8k8", "m16n8k16"}) == 1;
  for (std::string_view modifier : {"row", "col"})
    d.requireOneOf({modifier});
  bool isTf32 = !isLong && d.take("tf32");
  Type result = d.takeType();
  if (isTf32) {
    d.requireOneOf({"tf32"});
    d.instruction.execute = multiplyFragments<Tf32, 8>;
  } else if (Type a = d.takeType(); a.name != d.takeType().name || !a.isFloat() || a.bits != 16) {
    d.unsupported();
  } else if (a.kind == Kind::BFloat) {
    d.instruction.execute = isLong ? multiplyFragments<BFloat, 16> : multiplyFragments<BFloat, 8>;
  } else {
    d.instruction.execute = isLong ? multiplyFragments<Half, 16> : multiplyFragments<Half, 8>;
  }
  if (result.name != "f32" || d.takeType().name != "f32")
    d.unsupported();
  size_t blocks = isLong || isTf32 ? 2 : 1;
  d.result(32, 4);
  d.source(32, 2 * blocks);
  d.source(32, blocks);
  d.source(32, 4);
}

/// Lanes 8i to 8i + 7 give the rows of matrix i. The mode says whether to transpose each matrix.
static void loadFragments(Warp &warp, const Instruction &self, Mask) {
  uint16_t rows[warpLanes][8];
  for (int lane = 0; lane < 8 * self.results; ++lane) {
    uint64_t address = warp.operand(self, self.results)[lane] + self.offsets[0];
    // Other lanes receive the row, so record a read by two lanes for race detection.
    warp.checkedAccess(lane ^ 1, self.space, address, 16, Access::Read);
    std::memcpy(rows[lane], warp.checkedAccess(lane, self.space, address, 16, Access::Read), 16);
  }
  for (int i = 0; i < self.results; ++i) {
    for (int lane = 0; lane < warpLanes; ++lane) {
      auto element = [&](int column) -> uint32_t {
        return self.mode ? rows[8 * i + column][lane / 4] : rows[8 * i + lane / 4][column];
      };
      warp.registers[self.operands[i]][lane] = element(lane % 4 * 2) | element(lane % 4 * 2 + 1)
                                                                           << 16;
    }
  }
}

static void decodeLdmatrix(Decoder &d) {
  for (std::string_view modifier : {"m8n8", "b16"})
    d.requireOneOf({modifier});
  Space space = d.takeSpace();
  if (space != Space::Generic && space != Space::Shared)
    d.unsupported();
  d.instruction.mode = d.take("trans");
  d.result(32, size_t{1} << d.requireOneOf({"x1", "x2", "x4"}));
  d.address(space, 16);
  d.instruction.execute = loadFragments;
}

bool decodeTensorCore(Decoder &d) {
  if (d.opcode != "mma" && d.opcode != "ldmatrix")
    return false;
  for (std::string_view modifier : {"sync", "aligned"})
    d.requireOneOf({modifier});
  d.instruction.flow = Flow::WholeWarp;
  d.opcode == "mma" ? decodeMma(d) : decodeLdmatrix(d);
  return true;
}

} // namespace kiln::ptx
