// A program's PTX, compiled for the current GPU.
#pragma once

#include "runtime/device/cuda/Gpu.h"
#include "runtime/pef/Program.h"

#include <array>

namespace kiln::cuda {

class Kernels {
public:
  /// The driver caches what it compiles, so only the first run on a machine waits for the JIT.
  Kernels(const pef::ProgramT &program, std::span<const std::byte> ptx, std::string_view source);

  /// Launches Program.kernels[index], with 64 bits for each parameter.
  void launch(size_t index, std::array<unsigned, 3> grid, std::span<uint64_t> parameters,
              const CommandStream &stream) const;

private:
  const pef::ProgramT &program;
  Owned<ModuleObject> module;
  /// The entry of a matmul is null, because cuBLASLt runs it.
  std::vector<FunctionObject *> functions;
};

} // namespace kiln::cuda
