// Loads a program's code, once the processor is known to support it.
#include "runtime/device/Device.h"

#include "runtime/base/Error.h"
#include "runtime/device/KernelTimes.h"
#include "runtime/device/Processor.h"
#include "runtime/pef/CompileCommand.h"

#include <cstdlib>

namespace kiln {

static CodeImage loadCode(const pef::ProgramT &program, std::span<const std::byte> code,
                          std::string_view source) {
  pef::verifyProgram(program, source);
  std::string missing;
  for (const std::string &feature : missingFeatures(*program.target))
    missing += (missing.empty() ? "" : ", ") + feature;
  if (!missing.empty())
    throw badInput("{} is for the target '{}', and this machine's processor lacks {}; compile it "
                   "on this machine with:\n  {}",
                   source, program.target->name, missing,
                   compileCommand(program, {{"target", "host"}}));
  return {code, source};
}

Device::Device(const pef::ProgramT &program, std::span<const std::byte> code, int threads,
               std::string_view source)
    : loadedProgram(program), image(loadCode(program, code, source)), state(program.state_bytes),
      threadPool(threads) {
  for (const auto &kernel : program.kernels)
    kernels.push_back(image.kernelAt(kernel->address));
  const char *timing = std::getenv("KILN_LAUNCH_TIMES");
  if (timing && std::string_view(timing) == "1")
    kernelTimes = std::make_unique<KernelTimes>(program);
}

Device::Device(const Artifact &artifact, int threads)
    : Device(artifact.program(), artifact.code(), threads,
             fmt::format("artifact '{}'", artifact.path().string())) {}

Device::Device(const pef::ProgramT &program, std::span<const std::byte> code, int threads)
    : Device(program, code, threads, "the compiled program") {}

Device::~Device() {
  if (kernelTimes)
    inform(kernelTimes->table());
}

void Device::mapWeights(const Artifact &artifact) {
  if (!pef::isTraining(loadedProgram)) {
    weightBytes = artifact.weights(threadPool.size());
    return;
  }
  ownWeights = Pages(loadedProgram.weights_bytes);
  artifact.copyWeights(ownWeights.bytes(), threadPool.size());
  weightBytes = ownWeights.bytes();
}

std::span<float> Device::elements(const pef::ParameterT &parameter, int32_t buffer) {
  const pef::BufferT &holder = *loadedProgram.buffers[buffer];
  const Pages &storage = holder.storage == pef::Storage::State ? state : ownWeights;
  return {reinterpret_cast<float *>(storage.data() + holder.offset) + parameter.first_element,
          *pef::elementCount(parameter.shape)};
}

} // namespace kiln
