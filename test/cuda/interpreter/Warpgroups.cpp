// Implements the wgmma of sm_90a, for 64 x 64 x 16 in 16 bits with the 128-byte swizzle. Each warp
// computes its own 16 rows, as late as PTX allows: at the wait that covers the instruction.
#include "test/cuda/interpreter/Decoder.h"

namespace kiln::ptx {
namespace {

constexpr int columns = 64, depth = 16, accumulators = 16 * columns / warpLanes;

/// The bits of an instruction's mode.
enum : uint32_t { IsBFloat = 1, TransposesB = 2 };

/// A matrix in shared memory, as rows of 128 bytes in groups of 8.
class SwizzledMatrix {
public:
  SwizzledMatrix(Warp &warp, const Lanes &descriptors) : warp(warp), descriptor(descriptors[0]) {
    if (std::ranges::count(descriptors, descriptor) != warpLanes)
      throw Fault("the lanes give wgmma different descriptors");
    if (descriptor >> 49 != 1 << 13)
      throw Fault("the interpreter supports only the 128-byte swizzle, without a base offset");
  }

  /// The 8 values from a column that is a multiple of 8.
  std::array<uint16_t, 8> read(uint64_t row, uint64_t column) const {
    uint64_t address = field(0) + row / 8 * field(32) + row % 8 * 128 + 2 * column;
    address ^= address / 128 % 8 * 16;
    // Every lane uses the values, so record a read by two lanes for race detection.
    warp.checkedAccess(1, Space::Shared, address, 16, Access::Read);
    std::array<uint16_t, 8> values;
    std::memcpy(values.data(), warp.checkedAccess(0, Space::Shared, address, 16, Access::Read), 16);
    return values;
  }

private:
  uint64_t field(int bit) const { return (descriptor >> bit & 0x3fff) * 16; }

  Warp &warp;
  uint64_t descriptor;
};

/// `sources` are A's registers or its descriptor, and then B's descriptor.
void multiply(Warp &warp, const Instruction &self, const std::vector<Lanes> &sources) {
  auto widen = [&](uint16_t bits) {
    return self.mode & IsBFloat ? BFloat::widen(bits) : Half::widen(bits);
  };
  auto forEachValue = [&](const Lanes &descriptors, int firstRow, int rows, int width, auto visit) {
    SwizzledMatrix matrix(warp, descriptors);
    for (int row = 0; row < rows; ++row)
      for (int column = 0; column < width; column += 8)
        for (int i = column; uint16_t bits : matrix.read(firstRow + row, column))
          visit(row, i++, widen(bits));
  };
  float a[16][depth], b[depth][columns];
  if (self.mode & TransposesB)
    forEachValue(sources.back(), 0, depth, columns, [&](int k, int n, float x) { b[k][n] = x; });
  else
    forEachValue(sources.back(), 0, columns, depth, [&](int n, int k, float x) { b[k][n] = x; });
  if (sources.size() == 2)
    forEachValue(sources[0], warp.firstThread / warpLanes % 4 * 16, 16, depth,
                 [&](int m, int k, float x) { a[m][k] = x; });
  else
    for (int lane = 0; lane < warpLanes; ++lane)
      for (int i = 0; i < 8; ++i)
        a[lane / 4 + i / 2 % 2 * 8][lane % 4 * 2 + i % 2 + i / 4 * 8] =
            widen(sources[i / 2][lane] >> i % 2 * 16);

  for (int i = 0; i < accumulators; ++i) {
    for (int lane = 0; lane < warpLanes; ++lane) {
      int m = lane / 4 + i / 2 % 2 * 8, n = lane % 4 * 2 + i % 2 + i / 4 * 8;
      uint64_t &own = warp.registers[self.operands[i]][lane];
      auto sum = fromRegister<float>(own);
      for (int k = 0; k < depth; ++k)
        sum += a[m][k] * b[k][n];
      own = toRegister(sum);
    }
  }
}

void startMultiplying(Warp &warp, const Instruction &self, Mask) {
  ++warp.block.counts.mmaInstructions;
  if (warp.block.hasUnfencedWrites || warp.hasUnfencedWrites)
    throw Fault("wgmma follows a write to shared memory without a fence.proxy.async between them");
  if (!warp.mayStartProducts)
    throw Fault("wgmma has no wgmma.fence before it");
  Warp::Product &product = warp.products.emplace_back(&self);
  for (int i = accumulators; i < self.operandCount; ++i)
    product.sources.push_back(warp.operand(self, i));
}

void commitProducts(Warp &warp, const Instruction &, Mask) {
  for (Warp::Product &product : warp.products)
    product.isCommitted = true;
}

void awaitProducts(Warp &warp, const Instruction &, Mask) {
  std::erase_if(warp.products, [&](const Warp::Product &product) {
    if (product.isCommitted)
      multiply(warp, *product.instruction, product.sources);
    return product.isCommitted;
  });
  warp.mayStartProducts = false;
}

void decodeProduct(Decoder &d) {
  for (std::string_view modifier : {"m64n64k16", "f32"})
    d.requireOneOf({modifier});
  Type type = d.takeType();
  if (type.name != d.takeType().name || !type.isFloat() || type.bits != 16)
    d.unsupported();
  // They are sources too, and are written only at the wait.
  d.source(32, accumulators);
  bool hasAInRegisters = d.nextOperand().form == Operand::Vector;
  hasAInRegisters ? d.source(32, 4) : d.source(64);
  d.source(64);
  // The scales of D, A and B, and whether to transpose A.
  for (int i = 0; i < 4 - hasAInRegisters; ++i)
    if (d.literal() != (i < 3))
      d.unsupported();
  d.instruction.mode = (type.kind == Kind::BFloat ? IsBFloat : 0) | (d.literal() ? TransposesB : 0);
  d.instruction.execute = startMultiplying;
}

} // namespace

bool decodeWarpgroup(Decoder &d) {
  if (d.opcode == "fence" && d.take("proxy")) {
    d.requireOneOf({"async"});
    d.requireOneOf({"shared::cta"});
    d.instruction.flow = Flow::WholeWarp;
    d.instruction.execute = [](Warp &warp, const Instruction &, Mask) {
      warp.hasUnfencedWrites = false;
    };
    return true;
  }
  if (d.opcode != "wgmma")
    return false;
  for (std::string_view modifier : {"sync", "aligned"})
    d.requireOneOf({modifier});
  d.instruction.flow = Flow::WholeWarp;
  if (d.take("fence"))
    d.instruction.execute = [](Warp &warp, const Instruction &, Mask) {
      warp.mayStartProducts = true;
    };
  else if (d.take("commit_group"))
    d.instruction.execute = commitProducts;
  else if (d.take("wait_group") && d.literal() == 0)
    d.instruction.execute = awaitProducts;
  else if (d.take("mma_async"))
    decodeProduct(d);
  else
    d.unsupported();
  return true;
}

} // namespace kiln::ptx
