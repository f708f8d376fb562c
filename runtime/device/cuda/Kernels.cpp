// Loads a PTX module and launches its entries.
#include "runtime/device/cuda/Kernels.h"

namespace kiln::cuda {

static Owned<ModuleObject> loadModule(std::span<const std::byte> ptx, std::string_view source) {
  std::string text(reinterpret_cast<const char *>(ptx.data()), ptx.size());
  std::array<char, 2048> log{};
  std::array options = {JitOption::ErrorLog, JitOption::ErrorLogBytes};
  std::array<void *, 2> values = {log.data(), reinterpret_cast<void *>(log.size() - 1)};
  ModuleObject *module = nullptr;
  if (Result status = driver().cuModuleLoadDataEx.unchecked(&module, text.c_str(), options.size(),
                                                            options.data(), values.data());
      status != Result::Success)
    throw failure("NVIDIA's driver cannot compile the code of {}: {}\n{}", source, describe(status),
                  log.data());
  return own(module, driver().cuModuleUnload);
}

Kernels::Kernels(const pef::ProgramT &program, std::span<const std::byte> ptx,
                 std::string_view source)
    : program(program), module(loadModule(ptx, source)) {
  for (const auto &kernel : program.kernels) {
    FunctionObject *&function = functions.emplace_back();
    if (kernel->matmul)
      continue;
    if (driver().cuModuleGetFunction.unchecked(&function, module.get(), kernel->name.c_str()) !=
        Result::Success)
      throw badInput("{} is not valid: its code lacks the kernel '{}'; compile it again", source,
                     kernel->name);
    // Without this opt-in, a block gets 48 KB of shared memory, including its static part.
    if (kernel->shared_bytes > 0 &&
        driver().cuFuncSetAttribute.unchecked(function, FunctionAttribute::MaxDynamicSharedBytes,
                                              kernel->shared_bytes) != Result::Success)
      throw failure("the kernel '{}' of {} needs {} bytes of shared memory, which this GPU lacks; "
                    "compile it with this GPU's own --target",
                    kernel->name, source, kernel->shared_bytes);
  }
}

void Kernels::launch(size_t index, std::array<unsigned, 3> grid, std::span<uint64_t> parameters,
                     const CommandStream &stream) const {
  const pef::KernelT &kernel = *program.kernels[index];
  // The trailing null stops a driver that expects more parameters than the launch has.
  std::vector<void *> pointers(parameters.size() + 1);
  for (size_t i = 0; i < parameters.size(); ++i)
    pointers[i] = &parameters[i];
  driver().cuLaunchKernel(functions[index], grid[0], grid[1], grid[2], kernel.threads, 1, 1,
                          kernel.shared_bytes, stream.handle(), pointers.data(), nullptr);
}

} // namespace kiln::cuda
