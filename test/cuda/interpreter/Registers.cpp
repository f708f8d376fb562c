// Shrinks a kernel's register file. Lanes exchange values only through instructions that read
// another lane's operand, so a slot can be reused even while a warp is diverged.
#include "test/cuda/interpreter/Module.h"

#include <span>

namespace kiln::ptx {
namespace {

struct Lifetime {
  size_t block = 0, last = 0;
  bool isSeen = false, isLocal = false;
};

/// Calls `visit(slot, isDefinition)` for the reads of an instruction, and then for its writes.
template <typename Visit>
void forEachSlot(Instruction &instruction, Visit visit) {
  std::span operands(instruction.operands.data(), instruction.operandCount);
  if (instruction.guard != noSlot)
    visit(instruction.guard, false);
  for (Slot &slot : operands.subspan(instruction.results))
    visit(slot, false);
  for (Slot &slot : operands.first(instruction.results))
    visit(slot, instruction.guard == noSlot);
}

std::vector<Lifetime> findLifetimes(Kernel &kernel) {
  std::vector<bool> isTarget(kernel.code.size() + 1);
  for (const Instruction &instruction : kernel.code)
    if (instruction.flow == Flow::Branch)
      isTarget[instruction.mode] = true;

  std::vector<Lifetime> lifetimes(kernel.slots);
  for (size_t i = 0, block = 0; i < kernel.code.size(); ++i) {
    block += isTarget[i] || (i > 0 && kernel.code[i - 1].flow == Flow::Branch);
    forEachSlot(kernel.code[i], [&](Slot slot, bool isDefinition) {
      Lifetime &life = lifetimes[slot];
      life = {block, i, true, life.isSeen ? life.isLocal && life.block == block : isDefinition};
    });
  }
  return lifetimes;
}

} // namespace

void compactRegisters(Kernel &kernel) {
  std::vector<Lifetime> lifetimes = findLifetimes(kernel);
  std::vector<Slot> renamed(kernel.slots, noSlot), unused, released;
  for (kernel.slots = 0; kernel.slots < specialRegisters.size(); ++kernel.slots)
    renamed[kernel.slots] = kernel.slots;
  for (auto &[slot, value] : kernel.constants)
    slot = renamed[slot] = kernel.slots++;

  for (size_t i = 0; i < kernel.code.size(); ++i, released.clear()) {
    forEachSlot(kernel.code[i], [&](Slot &slot, bool) {
      Lifetime &life = lifetimes[slot];
      if (renamed[slot] == noSlot && life.isLocal && !unused.empty()) {
        renamed[slot] = unused.back();
        unused.pop_back();
      } else if (renamed[slot] == noSlot) {
        renamed[slot] = kernel.slots++;
      }
      slot = renamed[slot];
      if (life.isLocal && life.last == i) {
        life.isLocal = false;
        released.push_back(slot);
      }
    });
    unused.insert(unused.end(), released.begin(), released.end());
  }
}

} // namespace kiln::ptx
