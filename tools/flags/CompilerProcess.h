// Starts `kiln-compile`, which lies beside `kiln`.
#pragma once

#include <span>
#include <string>

namespace kiln {

/// Replaces this process with the compiler.
[[noreturn]] void becomeCompiler(std::span<const std::string> arguments);

/// Runs the compiler without its standard output and waits for it. Returns its exit status.
/// With `messages`, its standard error goes to that file.
int callCompiler(std::span<const std::string> arguments, const std::string &messages = "");

/// Runs the compiler and returns its standard output. If it fails, it has said why, and this throws
/// with its exit status.
std::string readFromCompiler(std::span<const std::string> arguments);

} // namespace kiln
