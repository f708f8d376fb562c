// mma.m16n8k16 and ldmatrix. Both see a fragment as 8 × 8 matrices, of which lane l holds the
// elements 2 (l mod 4) and 2 (l mod 4) + 1 of row l / 4.
#include "test/cuda/interpreter/Decoder.h"

namespace kiln::ptx {

/// The operands are D[4], A[4], B[2] and C[4].
template <typename Format>
static void multiplyFragments(Warp &warp, const Instruction &self, Mask) {
  ++warp.block.counts.mmaInstructions;
  float a[16][16], b[16][8], c[16][8];
  for (int lane = 0; lane < warpLanes; ++lane) {
    for (int half = 0; half < 2; ++half) {
      int row = lane / 4, column = lane % 4 * 2 + half;
      auto element = [&](int index) {
        return Format::widen(warp.operand(self, index)[lane] >> 16 * half);
      };
      for (int i = 0; i < 4; ++i)
        a[row + i % 2 * 8][column + i / 2 * 8] = element(4 + i);
      for (int i = 0; i < 2; ++i) {
        b[column + i * 8][row] = element(8 + i);
        c[row + i * 8][column] = fromRegister<float>(warp.operand(self, 10 + 2 * i + half)[lane]);
      }
    }
  }
  for (int k = 0; k < 16; ++k)
    for (int m = 0; m < 16; ++m)
      for (int n = 0; n < 8; ++n)
        c[m][n] += a[m][k] * b[k][n];
  for (int i = 0; i < 4; ++i)
    for (int lane = 0; lane < warpLanes; ++lane)
      warp.registers[self.operands[i]][lane] =
          toRegister(c[lane / 4 + i / 2 * 8][lane % 4 * 2 + i % 2]);
}

static void decodeMma(Decoder &d) {
  for (std::string_view modifier : {"m16n8k16", "row", "col"})
    d.requireOneOf({modifier});
  Type result = d.takeType(), a = d.takeType(), b = d.takeType(), addend = d.takeType();
  if (result.name != "f32" || addend.name != "f32" || a.name != b.name || !a.isFloat() ||
      a.bits != 16)
    d.unsupported();
  d.result(32, 4);
  for (size_t count : {4, 2, 4})
    d.source(32, count);
  d.instruction.execute =
      a.kind == Kind::BFloat ? multiplyFragments<BFloat> : multiplyFragments<Half>;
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
