// Dispatches a statement to its rule, and checks the operands that the rule consumes.
#include "test/cuda/interpreter/Decoder.h"

#include <algorithm>

namespace kiln::ptx {

Decoder::Decoder(Kernel &kernel, std::string_view mnemonic, std::vector<Operand> operands)
    : kernel(kernel), opcode(mnemonic.substr(0, mnemonic.find('.'))), mnemonic(mnemonic),
      operands(std::move(operands)) {
  for (std::string_view rest = mnemonic.substr(opcode.size()); !rest.empty();) {
    modifiers.push_back(rest.substr(1, rest.find('.', 1) - 1));
    rest.remove_prefix(modifiers.back().size() + 1);
  }
}

Instruction Decoder::decode() {
  if (opcode == "cvt") {
    decodeConversion(*this);
  } else if (!decodeMove(*this) && !decodeMemoryAccess(*this) && !decodeAsyncCopy(*this) &&
             !decodeSynchronization(*this) && !decodeTensorCore(*this) && !decodeWarpgroup(*this)) {
    Type type = takeType();
    type.isFloat() ? decodeFloat(*this, type) : decodeInteger(*this, type);
  }
  if (!modifiers.empty() || hasOperand())
    unsupported();
  return instruction;
}

void Decoder::unsupported() const {
  throw Fault("'{}' is not an instruction that the interpreter supports", mnemonic);
}

bool Decoder::take(std::string_view modifier) {
  auto found = std::ranges::find(modifiers, modifier);
  if (found == modifiers.end())
    return false;
  modifiers.erase(found);
  return true;
}

int Decoder::takeOneOf(std::initializer_list<std::string_view> choices) {
  for (const std::string_view &choice : choices)
    if (take(choice))
      return &choice - choices.begin();
  return -1;
}

int Decoder::requireOneOf(std::initializer_list<std::string_view> choices) {
  int choice = takeOneOf(choices);
  if (choice < 0)
    unsupported();
  return choice;
}

Type Decoder::takeType() {
  for (std::string_view modifier : modifiers)
    if (const Type *type = findType(modifier); type && take(modifier))
      return *type;
  unsupported();
}

Space Decoder::takeSpace() {
  if (take("shared::cta"))
    return Space::Shared;
  return static_cast<Space>(takeOneOf({"global", "shared", "local", "param"}) + 1);
}

Operand &Decoder::nextOperand() {
  if (!hasOperand())
    throw Fault("'{}' lacks an operand", mnemonic);
  return operands[claimed];
}

bool Decoder::splitPair() {
  std::vector<Operand> members = nextOperand().members;
  if (members.size() != 2)
    return false;
  operands.insert(operands.erase(operands.begin() + claimed), members.begin(), members.end());
  return true;
}

void Decoder::append(Slot slot) {
  if (instruction.operandCount == instruction.operands.size())
    unsupported();
  instruction.operands[instruction.operandCount++] = slot;
}

void Decoder::claim(int bits, size_t count, bool mayBeWider, bool isResult) {
  const Operand &whole = nextOperand();
  ++claimed;
  std::span<const Operand> members =
      whole.form == Operand::Vector ? whole.members : std::span(&whole, 1);
  bool suits = members.size() == count;
  for (const Operand &member : members) {
    suits &= isResult ? member.form == Operand::Register && member.slot >= specialRegisters.size()
                      : member.form <= Operand::Constant;
    suits &= member.bits == 0 || member.bits == bits || (mayBeWider && member.bits > bits);
    append(member.slot);
  }
  if (!suits)
    throw Fault("operand {} of '{}' is not {} of {} bits", claimed, mnemonic,
                count == 1 ? "a register" : fmt::format("{} registers", count), bits);
}

void Decoder::result(int bits, size_t count, bool mayBeWider) {
  claim(bits, count, mayBeWider, /*isResult=*/true);
  instruction.results = instruction.operandCount;
}

void Decoder::source(int bits, size_t count, bool mayBeWider) {
  claim(bits, count, mayBeWider, /*isResult=*/false);
}

void Decoder::address(Space space, uint32_t accessBytes) {
  const Operand &operand = nextOperand();
  ++claimed;
  if (operand.form != Operand::Address || (space <= Space::Global && operand.bits != 64))
    throw Fault("operand {} of '{}' is not an address of its space", claimed, mnemonic);
  append(operand.slot);
  instruction.offsets.at(addresses++) = operand.value;
  instruction.space = space;
  if (space == Space::Generic || space == Space::Global)
    kernel.globalGranule = std::min(kernel.globalGranule, accessBytes);
  if (space == Space::Generic || space == Space::Shared)
    kernel.sharedGranule = std::min(kernel.sharedGranule, accessBytes);
}

uint64_t Decoder::literal() {
  if (nextOperand().form != Operand::Constant)
    throw Fault("operand {} of '{}' is not a literal", claimed + 1, mnemonic);
  return operands[claimed++].value;
}

void Decoder::constant(uint64_t value) { append(addConstant(kernel, value)); }

Slot addConstant(Kernel &kernel, uint64_t value) {
  for (auto [slot, known] : kernel.constants)
    if (known == value)
      return slot;
  return kernel.constants.emplace_back(kernel.slots++, value).first;
}

uint32_t takeComparison(Decoder &decoder) {
  // A choice's position, plus one, has a bit each for less, equal, greater and unordered.
  if (int choice = decoder.takeOneOf({"lo", "ls", "hi", "hs"}); choice >= 0)
    return std::array{1, 3, 4, 6}[choice];
  return 1 + decoder.requireOneOf({"lt", "eq", "le", "gt", "ne", "ge", "num", "nan", "ltu", "equ",
                                   "leu", "gtu", "neu", "geu"});
}

} // namespace kiln::ptx
