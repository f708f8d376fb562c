// The variables that a module or a kernel declares.
#pragma once

#include "test/cuda/interpreter/Lexer.h"
#include "test/cuda/interpreter/Module.h"

#include <span>

namespace kiln::ptx {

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
