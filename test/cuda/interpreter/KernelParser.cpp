// Reads a kernel's signature, declarations and statements, and resolves their names.
#include "test/cuda/interpreter/Decoder.h"
#include "test/cuda/interpreter/Parser.h"

#include <algorithm>
#include <unordered_map>

namespace kiln::ptx {
namespace {

/// Allocates a variable at the end of a memory of `size` bytes, grows `size`, and returns the
/// offset.
uint32_t place(const Variable &variable, uint32_t &size) {
  uint32_t offset = (size + variable.alignment - 1) / variable.alignment * variable.alignment;
  size = offset + variable.bytes;
  return offset;
}

class KernelParser {
public:
  KernelParser(Lexer &lexer, std::span<const Variable> moduleVariables)
      : lexer(lexer), moduleVariables(moduleVariables) {}

  Kernel parse() {
    kernel.name = lexer.next();
    for (const std::string_view &name : specialRegisters)
      scopes[0].names[name] = {Operand::Register, Slot(&name - specialRegisters.data())};
    // This is a placeholder. The offset is known only after all static shared memory is laid out.
    dynamicShared = addConstant(kernel, 0xd1a5'0000'0000'0000);
    parseSignature();
    parseScope();
    kernel.code.push_back({.flow = Flow::Exit});
    for (auto [index, label] : branches) {
      if (!labels.contains(label))
        throw Fault("kernel {} has no label {}", kernel.name, label);
      kernel.code[index].mode = labels[label];
    }
    kernel.constants.front().second = place({"", dynamicAlignment}, kernel.sharedBytes);
    compactRegisters(kernel);
    return std::move(kernel);
  }

private:
  struct Scope {
    std::unordered_map<std::string_view, Operand> names;
    /// The stem of each declaration like %r<9>, with the width and the count.
    std::unordered_map<std::string_view, std::pair<int, uint64_t>> families;
  };

  Operand literal(uint64_t value) {
    return {Operand::Constant, addConstant(kernel, value), 0, static_cast<int64_t>(value)};
  }

  void parseSignature() {
    for (lexer.expect("("); !lexer.take(")"); lexer.take(",")) {
      lexer.expect(".param");
      Variable variable = parseVariable(lexer);
      kernel.parameters.push_back({place(variable, kernel.parameterBytes), variable.bytes});
      scopes[0].names[variable.name] = literal(kernel.parameters.back().offset);
    }
    while (!lexer.take("{")) {
      std::string_view directive = lexer.next();
      std::array<uint32_t, 3> extent = {static_cast<uint32_t>(lexer.number()), 1, 1};
      for (int axis = 1; axis < 3 && lexer.take(","); ++axis)
        extent[axis] = lexer.number();
      if (directive == ".maxntid")
        kernel.maxThreads = extent[0] * extent[1] * extent[2];
      else if (directive == ".reqntid")
        kernel.requiredBlock = extent;
      else if (directive != ".minnctapersm" && directive != ".maxnreg")
        throw Fault("'{}' is not a supported directive", directive);
    }
  }

  void parseScope() {
    scopes.emplace_back();
    while (!lexer.take("}")) {
      std::string_view word = lexer.next();
      if (word == "{") {
        parseScope();
      } else if (word == ".loc" || word == ".pragma") {
        lexer.skipLine();
      } else if (word == ".reg") {
        parseRegisters();
      } else if (word == ".shared" || word == ".local") {
        Variable variable = parseVariable(lexer);
        scopes.back().names[variable.name] =
            literal(place(variable, word == ".local" ? kernel.localBytes : kernel.sharedBytes));
        lexer.expect(";");
      } else if (!lexer.take(":")) {
        parseStatement(word);
      } else if (!labels.emplace(word, kernel.code.size()).second) {
        throw Fault("the label {} is defined twice", word);
      }
    }
    scopes.pop_back();
  }

  void parseRegisters() {
    const Type *type = findType(lexer.next().substr(1));
    if (!type)
      throw Fault("a register has an unknown type");
    do {
      std::string_view name = lexer.next();
      if (lexer.take("<")) {
        scopes.back().families[name] = {type->bits, lexer.number()};
        lexer.expect(">");
      } else {
        scopes.back().names[name] = {Operand::Register, kernel.slots++, type->bits};
      }
    } while (lexer.take(","));
    lexer.expect(";");
  }

  Operand lookUp(std::string_view name) {
    if (name == "_")
      return {Operand::Register, kernel.slots++};
    std::string_view stem = name.substr(0, name.find_last_not_of("0123456789") + 1);
    for (size_t i = scopes.size(); i-- > 0;) {
      auto &[names, families] = scopes[i];
      if (auto found = names.find(name); found != names.end())
        return found->second;
      if (auto found = families.find(stem);
          found != families.end() && stem != name &&
          std::stoull(std::string(name.substr(stem.size()))) < found->second.second)
        return names[name] = {Operand::Register, kernel.slots++, found->second.first};
    }
    auto variable = std::ranges::find(moduleVariables, name, &Variable::name);
    if (variable == moduleVariables.end())
      throw Fault("'{}' is not declared", name);
    if (variable->address)
      return literal(variable->address);
    if (variable->bytes > 0)
      return scopes[0].names[name] = literal(place(*variable, kernel.sharedBytes));
    dynamicAlignment = std::max(dynamicAlignment, variable->alignment);
    return {Operand::Constant, dynamicShared};
  }

  Operand parseOperand() {
    if (lexer.atNumber())
      return literal(lexer.number());
    if (lexer.take("[")) {
      Operand base = parseOperand();
      int64_t displacement = lexer.take("+") || lexer.atNumber() ? lexer.number() : 0;
      lexer.expect("]");
      return {Operand::Address, base.slot, base.bits, displacement};
    }
    Operand vector = {Operand::Vector};
    if (lexer.take("{")) {
      for (; !lexer.take("}"); lexer.take(","))
        vector.members.push_back(parseOperand());
      return vector;
    }
    Operand first = lookUp(lexer.next());
    if (!lexer.take("|"))
      return first;
    vector.members = {first, parseOperand()};
    return vector;
  }

  void parseStatement(std::string_view mnemonic) {
    Operand guard = {Operand::Register};
    bool isNegated = false;
    if (mnemonic == "@") {
      isNegated = lexer.take("!");
      guard = lookUp(lexer.next());
      if (guard.bits != 1)
        throw Fault("a guard is not a predicate");
      mnemonic = lexer.next();
    }
    Instruction instruction = {.flow = Flow::Branch};
    if (mnemonic == "bra" || mnemonic == "bra.uni") {
      branches.emplace_back(kernel.code.size(), lexer.next());
      lexer.expect(";");
    } else {
      std::vector<Operand> operands;
      for (; !lexer.take(";"); lexer.take(","))
        operands.push_back(parseOperand());
      instruction = Decoder(kernel, mnemonic, std::move(operands)).decode();
    }
    instruction.guard = guard.slot;
    instruction.negatesGuard = isNegated;
    instruction.line = lexer.line();
    kernel.code.push_back(instruction);
  }

  Lexer &lexer;
  std::span<const Variable> moduleVariables;
  Kernel kernel;
  std::vector<Scope> scopes{1};
  std::unordered_map<std::string_view, uint32_t> labels;
  std::vector<std::pair<size_t, std::string_view>> branches;
  Slot dynamicShared = noSlot;
  uint32_t dynamicAlignment = 1;
};

} // namespace

Kernel parseKernel(Lexer &lexer, std::span<const Variable> moduleVariables) {
  return KernelParser(lexer, moduleVariables).parse();
}

} // namespace kiln::ptx
