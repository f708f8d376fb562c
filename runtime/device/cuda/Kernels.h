// A program's PTX, compiled for the current GPU.
#pragma once

#include "runtime/device/cuda/CommandStream.h"
#include "runtime/pef/Program.h"

#include <array>

namespace kiln::cuda {

class Kernels {
public:
  /// The driver keeps what it compiles, so only the first start on a machine waits for it.
  Kernels(const pef::ProgramT &program, std::span<const std::byte> ptx, std::string_view source);

  /// Launches Program.kernels[index], with 64 bits for each parameter.
  void launch(size_t index, std::array<unsigned, 3> grid, std::span<uint64_t> parameters,
              const CommandStream &stream) const;

private:
  const pef::ProgramT &program;
  Owned<ModuleObject> module;
  /// Null for a matmul.
  std::vector<FunctionObject *> functions;
};

} // namespace kiln::cuda
