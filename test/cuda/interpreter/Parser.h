// The lexer for PTX text, and the parts of the parser that modules and kernels share.
#pragma once

#include "test/cuda/interpreter/Module.h"

#include <cstdint>
#include <span>
#include <string_view>

namespace kiln::ptx {

/// A word keeps its dots, so "ld.global.f32", ".reg" and "%tid.x" are one token each.
class Lexer {
public:
  explicit Lexer(std::string_view text) : rest(text) { advance(); }

  /// Empty at the end of the text.
  std::string_view peek() const { return current; }
  std::string_view next();
  bool take(std::string_view token);
  void expect(std::string_view token);

  bool atNumber() const;
  /// An integer, or the bits of a floating-point literal in hexadecimal.
  uint64_t number();

  void skipLine();
  /// The line of the token last taken.
  int line() const { return takenLine; }

private:
  void advance();
  void skip(size_t count);

  std::string_view rest, current;
  int currentLine = 1, takenLine = 1;
};

struct Variable {
  std::string_view name;
  uint32_t alignment = 1, elementBytes = 0;
  /// Zero for dynamic shared memory.
  uint32_t bytes = 0;
  /// Zero unless it is in global memory.
  uint64_t address = 0;
};

/// Reads what follows a state space, as in ".align 16 .b8 tile[4096]".
Variable parseVariable(Lexer &lexer);

/// Reads what follows ".entry".
Kernel parseKernel(Lexer &lexer, std::span<const Variable> moduleVariables);

} // namespace kiln::ptx
