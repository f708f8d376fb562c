// A PTX module, decoded once into instructions that each act on a whole warp.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace kiln::ptx {

constexpr int warpLanes = 32;

/// A set of a warp's lanes.
using Mask = uint32_t;
constexpr Mask allLanes = ~Mask{0};

/// An index into a warp's register file. Literals and addresses of variables have slots too.
using Slot = uint32_t;
constexpr Slot noSlot = ~Slot{0};

enum class Space : uint8_t { Generic, Global, Shared, Local, Parameter };

enum class Flow : uint8_t {
  Next,
  Branch,
  Exit,
  /// Waits for the whole block.
  Barrier,
  /// Waits for the lanes in the member mask, which is the last operand.
  Members,
  /// Needs all 32 lanes.
  WholeWarp,
};

class GlobalMemory;
struct Warp;

struct Instruction {
  using Execute = void (*)(Warp &, const Instruction &, Mask active);

  Execute execute = nullptr;
  Flow flow = Flow::Next;
  Space space = Space::Generic;
  bool negatesGuard = false;
  /// The results come first among the operands.
  uint8_t results = 0, operandCount = 0;
  /// The size of an element that is loaded or stored.
  uint8_t bytes = 0;
  Slot guard = noSlot;
  /// The modifiers that `execute` needs, or a branch's target.
  uint32_t mode = 0;
  int line = 0;
  /// The displacements of the address operands.
  std::array<int64_t, 2> offsets{};
  std::array<Slot, 37> operands{};
};

/// The special registers, which take the first slots in this order.
constexpr std::array<std::string_view, 13> specialRegisters = {
    "%tid.x",   "%tid.y",   "%tid.z",    "%ntid.x",   "%ntid.y",   "%ntid.z", "%ctaid.x",
    "%ctaid.y", "%ctaid.z", "%nctaid.x", "%nctaid.y", "%nctaid.z", "%laneid"};

struct Kernel {
  struct Parameter {
    uint32_t offset, bytes;
  };

  std::string name;
  std::vector<Parameter> parameters;
  uint32_t parameterBytes = 0, localBytes = 0;
  /// The static shared memory. Dynamic shared memory follows it.
  uint32_t sharedBytes = 0;
  /// From .maxntid, and from .reqntid or zeros.
  uint32_t maxThreads = 1024;
  std::array<uint32_t, 3> requiredBlock{};
  /// The narrowest access sizes, which set the granularity of race detection.
  uint32_t globalGranule = 16, sharedGranule = 16;
  std::vector<Instruction> code;
  std::vector<std::pair<Slot, uint64_t>> constants;
  Slot slots = specialRegisters.size();
};

struct Module {
  /// ISA 7.8 is 78, and sm_80 is 80.
  int version = 0, target = 0;
  /// Whether the target ends in "a", and so runs on no later GPU.
  bool isSpecific = false;
  std::map<std::string, Kernel, std::less<>> kernels;
  /// The allocations of its .global variables.
  std::vector<uint64_t> variables;
};

/// Throws a Fault for any directive, instruction or modifier that the interpreter cannot execute.
Module parseModule(std::string_view text, GlobalMemory &memory);

/// Lets registers that are live within one basic block share slots, so that a warp's registers fit
/// in the CPU cache.
void compactRegisters(Kernel &kernel);

} // namespace kiln::ptx
