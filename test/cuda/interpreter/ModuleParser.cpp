// Reads a module's directives and variables.
#include "test/cuda/interpreter/Declarations.h"
#include "test/cuda/interpreter/Fault.h"
#include "test/cuda/interpreter/GlobalMemory.h"
#include "test/cuda/interpreter/Types.h"

namespace kiln::ptx {

Variable parseVariable(Tokens &tokens) {
  Variable variable;
  for (bool isPointer = false; tokens.peek().starts_with('.');) {
    std::string_view word = tokens.next();
    if (const Type *type = findType(word.substr(1))) {
      variable.bytes = variable.elementBytes = type->bits / 8;
    } else if (word == ".align") {
      uint32_t alignment = tokens.number();
      variable.alignment = isPointer ? 1 : alignment;
    } else if (word == ".ptr" || isPointer) {
      isPointer = true;
    } else {
      throw Fault("'{}' is not known in a declaration", word);
    }
  }
  variable.alignment = std::max(variable.alignment, variable.bytes);
  variable.name = tokens.next();
  if (tokens.take("[")) {
    variable.bytes *= tokens.atNumber() ? tokens.number() : 0;
    tokens.expect("]");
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

static Variable parseGlobal(Tokens &tokens, GlobalMemory &memory) {
  Variable variable = parseVariable(tokens);
  variable.address = memory.allocate(variable.bytes);
  std::memset(memory.at(variable.address, variable.bytes), 0, variable.bytes);
  if (tokens.take("=")) {
    bool isList = tokens.take("{");
    for (uint64_t next = variable.address; tokens.atNumber(); tokens.take(",")) {
      uint64_t value = tokens.number();
      std::memcpy(memory.at(next, variable.elementBytes), &value, variable.elementBytes);
      next += variable.elementBytes;
    }
    if (isList)
      tokens.expect("}");
  }
  return variable;
}

static Module parseDirectives(Tokens &tokens, GlobalMemory &memory) {
  Module module;
  tokens.expect(".version");
  module.version = digitsOf(tokens.next());
  tokens.expect(".target");
  module.target = digitsOf(tokens.next());
  tokens.expect(".address_size");
  tokens.expect("64");
  std::vector<Variable> variables;
  while (!tokens.peek().empty()) {
    std::string_view word = tokens.next();
    if (word == ".entry") {
      Kernel kernel = parseKernel(tokens, variables);
      if (std::string name = kernel.name; !module.kernels.emplace(name, std::move(kernel)).second)
        throw Fault("the kernel {} is defined twice", name);
    } else if (word == ".shared") {
      variables.push_back(parseVariable(tokens));
      tokens.expect(";");
    } else if (word == ".global") {
      variables.push_back(parseGlobal(tokens, memory));
      module.variables.push_back(variables.back().address);
      tokens.expect(";");
    } else if (word == ".file") {
      tokens.skipLine();
    } else if (word != ".visible" && word != ".extern" && word != ".weak") {
      throw Fault("'{}' is not a supported directive", word);
    }
  }
  return module;
}

Module parseModule(std::string_view text, GlobalMemory &memory) {
  Tokens tokens(text);
  try {
    return parseDirectives(tokens, memory);
  } catch (const Fault &fault) {
    throw Fault("line {}: {}", tokens.line(), fault.what());
  }
}

} // namespace kiln::ptx
