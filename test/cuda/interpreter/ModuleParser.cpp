// Reads a module's directives and variables.
#include "test/cuda/interpreter/GlobalMemory.h"
#include "test/cuda/interpreter/Parser.h"
#include "test/cuda/interpreter/Types.h"

namespace kiln::ptx {

Variable parseVariable(Lexer &lexer) {
  Variable variable;
  for (bool isPointer = false; lexer.peek().starts_with('.');) {
    std::string_view word = lexer.next();
    if (const Type *type = findType(word.substr(1))) {
      variable.bytes = variable.elementBytes = type->bits / 8;
    } else if (word == ".align") {
      uint32_t alignment = lexer.number();
      variable.alignment = isPointer ? 1 : alignment;
    } else if (word == ".ptr" || isPointer) {
      isPointer = true;
    } else {
      throw Fault("'{}' is not known in a declaration", word);
    }
  }
  variable.alignment = std::max(variable.alignment, variable.bytes);
  variable.name = lexer.next();
  if (lexer.take("[")) {
    variable.bytes *= lexer.atNumber() ? lexer.number() : 0;
    lexer.expect("]");
  }
  return variable;
}

/// Parses only the digits of a word: 78 for "7.8".
static int digitsOf(std::string_view word) {
  int value = 0;
  for (char c : word)
    value = c >= '0' && c <= '9' ? value * 10 + (c - '0') : value;
  return value;
}

static Variable parseGlobal(Lexer &lexer, GlobalMemory &memory) {
  Variable variable = parseVariable(lexer);
  variable.address = memory.allocate(variable.bytes);
  std::memset(memory.at(variable.address, variable.bytes), 0, variable.bytes);
  if (lexer.take("=")) {
    bool isList = lexer.take("{");
    for (uint64_t next = variable.address; lexer.atNumber(); lexer.take(",")) {
      uint64_t value = lexer.number();
      std::memcpy(memory.at(next, variable.elementBytes), &value, variable.elementBytes);
      next += variable.elementBytes;
    }
    if (isList)
      lexer.expect("}");
  }
  return variable;
}

static Module parseDirectives(Lexer &lexer, GlobalMemory &memory) {
  Module module;
  lexer.expect(".version");
  module.version = digitsOf(lexer.next());
  lexer.expect(".target");
  module.isSpecific = lexer.peek().ends_with('a');
  module.target = digitsOf(lexer.next());
  lexer.expect(".address_size");
  lexer.expect("64");
  std::vector<Variable> variables;
  while (!lexer.peek().empty()) {
    std::string_view word = lexer.next();
    if (word == ".entry") {
      Kernel kernel = parseKernel(lexer, variables);
      if (std::string name = kernel.name; !module.kernels.emplace(name, std::move(kernel)).second)
        throw Fault("the kernel {} is defined twice", name);
    } else if (word == ".shared") {
      variables.push_back(parseVariable(lexer));
      lexer.expect(";");
    } else if (word == ".global") {
      variables.push_back(parseGlobal(lexer, memory));
      module.variables.push_back(variables.back().address);
      lexer.expect(";");
    } else if (word == ".file") {
      lexer.skipLine();
    } else if (word != ".visible" && word != ".extern" && word != ".weak") {
      throw Fault("'{}' is not a supported directive", word);
    }
  }
  return module;
}

Module parseModule(std::string_view text, GlobalMemory &memory) {
  Lexer lexer(text);
  try {
    return parseDirectives(lexer, memory);
  } catch (const Fault &fault) {
    throw Fault("line {}: {}", lexer.line(), fault.what());
  }
}

} // namespace kiln::ptx
