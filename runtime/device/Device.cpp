// Chooses the backend for a program's target, and loads its weights.
#include "runtime/device/Device.h"

#include "runtime/base/Error.h"
#include "runtime/device/Cores.h"
#include "runtime/device/KernelTimes.h"
#include "runtime/device/cpu/CpuBackend.h"
#include "runtime/device/cuda/CudaBackend.h"
#include "runtime/pef/CompileCommand.h"
#include "runtime/pef/Format.h"

#include <cstdlib>

namespace kiln {

/// In inference each thread has its own stream. Two are enough to keep a GPU busy: while one
/// stream's batch runs, the other reads its results and writes its next inputs.
static int defaultThreads(const pef::ProgramT &program) {
  bool feedsGpu = pef::isCuda(program) && !pef::isTraining(program);
  return feedsGpu ? std::min(2, availableCores()) : availableCores();
}

Device::Device(const pef::ProgramT &program, std::span<const std::byte> code, int threads,
               std::string_view source, const Peers *peers, std::optional<int> gpu)
    : threadPool(threads > 0 ? threads : defaultThreads(program)) {
  pef::verifyProgram(program, source);
  if (gpu && !pef::isCuda(program))
    throw badInput("--device chooses a GPU, but {} is for the target '{}'; drop the flag, or "
                   "compile it with:\n  {}",
                   source, program.target->name,
                   compileCommand(program, {{"target", "cuda:sm_80"}}));
  if (pef::isCuda(program))
    backend = std::make_unique<CudaBackend>(program, code, source, peers, gpu.value_or(0));
  else
    backend = std::make_unique<CpuBackend>(program, code, source, peers, threadPool);
  const char *timing = std::getenv("KILN_LAUNCH_TIMES");
  if (timing && std::string_view(timing) == "1")
    kernelTimes = std::make_unique<KernelTimes>(program);
}

Device::Device(const Artifact &artifact, int threads, const Peers *peers, std::optional<int> gpu)
    : Device(artifact.program(), artifact.code(), threads,
             fmt::format("artifact '{}'", artifact.path().string()), peers, gpu) {}

Device::Device(const pef::ProgramT &program, std::span<const std::byte> code, int threads)
    : Device(program, code, threads, "the compiled program", nullptr, std::nullopt) {}

Device::~Device() {
  if (kernelTimes)
    inform(kernelTimes->table());
}

void Device::mapWeights(const Artifact &artifact) {
  backend->mapWeights(artifact);
  hasWeights = true;
}

const pef::BufferT &Device::checkedBuffer(int32_t buffer, uint64_t first, uint64_t count) const {
  const pef::BufferT &checked = *program().buffers[buffer];
  if (!pef::fitsWithin(first, count, checked.size / sizeof(float)))
    throw failure("the buffer '{}' has no elements {} to {}", checked.name, first, first + count);
  return checked;
}

void Device::read(int32_t buffer, uint64_t first, std::span<float> elements) {
  backend->read(checkedBuffer(buffer, first, elements.size()), first * sizeof(float),
                std::as_writable_bytes(elements));
}

void Device::write(int32_t buffer, uint64_t first, std::span<const float> elements) {
  backend->write(checkedBuffer(buffer, first, elements.size()), first * sizeof(float),
                 std::as_bytes(elements));
}

} // namespace kiln
