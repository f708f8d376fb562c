// Decodes one statement into an Instruction. The opcode's rule must consume every modifier and
// operand, so nothing that the interpreter does not understand is silently ignored.
#pragma once

#include "test/cuda/interpreter/Types.h"
#include "test/cuda/interpreter/Warp.h"

namespace kiln::ptx {

struct Operand {
  enum Form { Register, Constant, Address, Vector } form;
  Slot slot = noSlot;
  /// The width of the register, or of an address's register. Zero matches any width.
  int bits = 0;
  /// A literal's value, or an address's displacement.
  int64_t value = 0;
  /// The members of {a, b} or of a|b.
  std::vector<Operand> members;
};

/// If the last parameter of a function passed to `compute` has this type, it receives
/// Instruction::mode.
enum class Mode : uint32_t {};

class Decoder {
public:
  Decoder(Kernel &kernel, std::string_view mnemonic, std::vector<Operand> operands);

  /// Applies the opcode's rule.
  Instruction decode();

  bool take(std::string_view modifier);
  /// The position of the choice that was taken, or -1.
  int takeOneOf(std::initializer_list<std::string_view> choices);
  int requireOneOf(std::initializer_list<std::string_view> choices);
  Type takeType();
  Space takeSpace();

  /// These consume the next operand. A vector of `count` registers takes `count` operand slots.
  void result(int bits, size_t count = 1, bool mayBeWider = false);
  void source(int bits, size_t count = 1, bool mayBeWider = false);
  void address(Space space, uint32_t accessBytes);
  uint64_t literal();
  /// Adds an implicit constant source operand.
  void constant(uint64_t value);

  bool hasOperand() const { return claimed < operands.size(); }
  Operand &nextOperand();
  /// If the next operand has the form a|b, splits it into two operands and returns true.
  bool splitPair();

  /// Makes the instruction apply `Function` in each lane. The operands must have the widths of its
  /// types.
  template <typename Function>
  void compute(Function, uint32_t mode = 0) {
    instruction.mode = mode;
    bind<Function>(&Function::operator());
  }

  [[noreturn]] void unsupported() const;

  Kernel &kernel;
  std::string_view opcode;
  Instruction instruction;

private:
  template <typename T>
  static constexpr int bitsOf = std::is_same_v<T, bool> ? 1 : 8 * sizeof(T);

  template <typename T>
  static T argument(const Lanes &values, int lane, uint32_t mode) {
    return fromRegister<T>(std::is_same_v<T, Mode> ? mode : values[lane]);
  }

  template <typename Function, typename Result, typename... Args>
  void bind(Result (Function::*)(Args...) const) {
    result(bitsOf<Result>);
    ((std::is_same_v<Args, Mode> ? void() : source(bitsOf<Args>)), ...);
    instruction.execute = [](Warp &warp, const Instruction &self, Mask active) {
      [&]<size_t... I>(std::index_sequence<I...>) {
        Lanes values;
        for (int lane = 0; lane < warpLanes; ++lane)
          values[lane] =
              toRegister(Function()(argument<Args>(warp.operand(self, I + 1), lane, self.mode)...));
        warp.assign(self, 0, values, active);
      }(std::index_sequence_for<Args...>());
    };
  }

  void claim(int bits, size_t count, bool mayBeWider, bool isResult);
  void append(Slot slot);

  std::string_view mnemonic;
  std::vector<std::string_view> modifiers;
  std::vector<Operand> operands;
  size_t claimed = 0, addresses = 0;
};

Slot addConstant(Kernel &kernel, uint64_t value);

/// The decoding rules, one per file. Those that return bool say whether they handled the opcode.
bool decodeMove(Decoder &decoder);
bool decodeMemoryAccess(Decoder &decoder);
bool decodeAsyncCopy(Decoder &decoder);
bool decodeSynchronization(Decoder &decoder);
bool decodeTensorCore(Decoder &decoder);
bool decodeWarpgroup(Decoder &decoder);
void decodeConversion(Decoder &decoder);
void decodeInteger(Decoder &decoder, const Type &type);
void decodeFloat(Decoder &decoder, const Type &type);

/// The bit of a mode that makes `flushed` turn subnormal numbers to zero.
constexpr uint32_t flushBit = 1 << 16;

inline uint32_t takeFlush(Decoder &decoder) { return decoder.take("ftz") ? flushBit : 0; }

inline float flushed(float value, Mode mode) {
  bool flushes = static_cast<uint32_t>(mode) & flushBit;
  return flushes && std::abs(value) < 0x1p-126F ? std::copysign(0.0F, value) : value;
}

/// Returns the comparison outcomes for which setp's modifier is true, as a bit mask for `holds`.
uint32_t takeComparison(Decoder &decoder);

template <typename T>
bool holds(Mode comparison, T a, T b) {
  return static_cast<uint32_t>(comparison) & (a < b ? 1 : a == b ? 2 : a > b ? 4 : 8);
}

} // namespace kiln::ptx
