// Loads, stores and atomic operations.
#include "test/cuda/interpreter/Decoder.h"

namespace kiln::ptx {
namespace {

/// The mode says whether to extend the sign.
template <typename Element>
void loadElements(Warp &warp, const Instruction &self, Mask active) {
  const Lanes &addresses = warp.operand(self, self.results);
  const std::byte *bytes = nullptr;
  uint64_t previous = 0;
  forEachLane(active, [&](int lane) {
    uint64_t address = addresses[lane] + self.offsets[0];
    if (!bytes || self.space != Space::Parameter || address != previous)
      bytes = warp.checkedAccess(lane, self.space, address, self.results * sizeof(Element),
                                 Access::Read);
    previous = address;
    for (int i = 0; i < self.results; ++i) {
      Element value;
      std::memcpy(&value, bytes + i * sizeof(Element), sizeof(Element));
      warp.registers[self.operands[i]][lane] = extend(value, 8 * sizeof(Element), self.mode);
    }
  });
}

template <typename Element>
void storeElements(Warp &warp, const Instruction &self, Mask active) {
  uint32_t count = self.operandCount - 1, size = count * sizeof(Element);
  forEachLane(active, [&](int lane) {
    std::array<Element, 4> values;
    for (uint32_t i = 0; i < count; ++i)
      values[i] = warp.operand(self, i + 1)[lane];
    uint64_t address = warp.operand(self, 0)[lane] + self.offsets[0];
    std::memcpy(warp.checkedAccess(lane, self.space, address, size, Access::Write, values.data()),
                values.data(), size);
  });
}

void decodeLoadOrStore(Decoder &d) {
  Space space = d.takeSpace();
  Type type = d.takeType();
  size_t count = size_t{1} << (d.takeOneOf({"v2", "v4"}) + 1);
  // Hints for the caches change no result.
  d.takeOneOf({"ca", "cg", "cs", "lu", "cv", "wb", "wt", "volatile"});
  d.takeOneOf({"L1::evict_first", "L1::evict_last", "L1::no_allocate"});
  d.takeOneOf({"L2::64B", "L2::128B", "L2::256B"});
  uint32_t size = count * type.bits / 8;
  if (type.bits < 8 || size > 16)
    d.unsupported();
  int width = std::countr_zero(static_cast<unsigned>(type.bits / 8));
  if (d.opcode == "ld") {
    d.take("nc");
    d.result(type.bits, count, /*mayBeWider=*/true);
    d.address(space, size);
    d.instruction.mode = type.kind == Kind::Signed;
    d.instruction.execute = std::array{loadElements<uint8_t>, loadElements<uint16_t>,
                                       loadElements<uint32_t>, loadElements<uint64_t>}[width];
  } else {
    d.address(space, size);
    d.source(type.bits, count, /*mayBeWider=*/true);
    d.instruction.execute = std::array{storeElements<uint8_t>, storeElements<uint16_t>,
                                       storeElements<uint32_t>, storeElements<uint64_t>}[width];
  }
}

enum AtomicOperation { Add, Min, Max, Exchange };

template <typename T>
void updateAtomically(Warp &warp, const Instruction &self, Mask active) {
  forEachLane(active, [&](int lane) {
    uint64_t address = warp.operand(self, self.results)[lane] + self.offsets[0];
    auto &place = *reinterpret_cast<T *>(
        warp.checkedAccess(lane, self.space, address, sizeof(T), Access::Atomic));
    T old = place, value = fromRegister<T>(warp.operand(self, self.results + 1)[lane]);
    place = self.mode == Add   ? old + value
            : self.mode == Min ? std::min(old, value)
            : self.mode == Max ? std::max(old, value)
                               : value;
    if (self.results)
      warp.registers[self.operands[0]][lane] = toRegister(old);
  });
}

void decodeAtomic(Decoder &d) {
  Space space = d.takeSpace();
  Type type = d.takeType();
  d.take("relaxed");
  d.takeOneOf({"cta", "gpu", "sys"});
  d.instruction.mode = d.requireOneOf({"add", "min", "max", "exch"});
  if (d.opcode == "atom")
    d.result(type.bits);
  d.address(space, type.bits / 8);
  d.source(type.bits);
  if (type.name == "f32")
    d.instruction.execute = updateAtomically<float>;
  else if (type.name == "s32")
    d.instruction.execute = updateAtomically<int32_t>;
  else if (type.name == "u32" || type.name == "b32")
    d.instruction.execute = updateAtomically<uint32_t>;
  else if (type.name == "u64" || type.name == "b64")
    d.instruction.execute = updateAtomically<uint64_t>;
  else
    d.unsupported();
}

} // namespace

bool decodeMemoryAccess(Decoder &d) {
  if (d.opcode == "ld" || d.opcode == "st")
    decodeLoadOrStore(d);
  else if (d.opcode == "atom" || d.opcode == "red")
    decodeAtomic(d);
  else
    return false;
  return true;
}

} // namespace kiln::ptx
