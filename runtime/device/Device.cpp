// Chooses the backend for a program's target, and loads its weights.
#include "runtime/device/Device.h"

#include "runtime/base/Error.h"
#include "runtime/device/Cores.h"
#include "runtime/device/KernelTimes.h"
#include "runtime/device/Pages.h"
#include "runtime/device/Stream.h"
#include "runtime/device/cpu/CpuBackend.h"
#include "runtime/device/cuda/CudaBackend.h"
#include "runtime/pef/CompileCommand.h"
#include "runtime/pef/Format.h"
#include "runtime/pef/Sharding.h"

#include <cstdlib>
#include <map>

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

// Runs the Bind entry point, holding each checkpoint tensor only while a launch needs it.

namespace {

/// A Checkpoint buffer: borrowed from the source if it can be, and otherwise a copy.
class StagedBuffer {
public:
  std::vector<const pef::ParameterT *> parameters;
  size_t lastLaunch = 0;

  const std::byte *acquire(uint64_t size, ParameterSource &source, Device &device) {
    if (address)
      return address;
    auto countOf = [&](const pef::ParameterT *parameter) {
      return *pef::elementCount(pef::shardShape(device.program(), *parameter));
    };
    if (parameters.size() == 1 && countOf(parameters[0]) * sizeof(float) == size)
      if (const float *elements = source.borrow(*parameters[0]))
        return address = reinterpret_cast<const std::byte *>(elements);
    copy = Pages(size);
    for (const pef::ParameterT *parameter : parameters) {
      float *first = reinterpret_cast<float *>(copy.data()) + parameter->first_element;
      source.read(*parameter, {first, countOf(parameter)}, device.pool());
    }
    return address = copy.data();
  }

  void release(ParameterSource &source) {
    for (const pef::ParameterT *parameter : parameters)
      source.release(*parameter);
    copy = Pages();
  }

private:
  const std::byte *address = nullptr;
  Pages copy;
};

std::vector<size_t> checkpointBuffersOf(const pef::LaunchT &launch, const pef::ProgramT &program) {
  std::vector<size_t> buffers;
  for (const pef::Argument &argument : launch.arguments)
    if (argument.kind() == pef::ArgumentKind::Buffer &&
        program.buffers[argument.value()]->storage == pef::Storage::Checkpoint)
      buffers.push_back(argument.value());
  return buffers;
}

} // namespace

void Device::bind(ParameterSource &source) {
  const pef::ProgramT &program = backend->program;
  std::optional<size_t> entry = pef::indexOf(program.entry_points, pef::EntryRole::Bind);
  if (!entry)
    throw badInput("the artifact has no 'bind' entry point, so it cannot take other weights");
  const pef::Tables<pef::LaunchT> &launches = program.entry_points[*entry]->launches;

  std::map<size_t, StagedBuffer> staged;
  for (const auto &parameter : program.parameters)
    staged[parameter->buffer].parameters.push_back(parameter.get());
  for (size_t i = 0; i < launches.size(); ++i)
    for (size_t buffer : checkpointBuffersOf(*launches[i], program))
      staged[buffer].lastLaunch = i;

  backend->reserveWeights();
  hasWeights = true;
  Stream stream(*this);
  for (size_t i = 0; i < launches.size(); ++i) {
    std::vector<size_t> buffers = checkpointBuffersOf(*launches[i], program);
    for (size_t buffer : buffers)
      stream.attach(buffer, staged[buffer].acquire(program.buffers[buffer]->size, source, *this));
    stream.launch(*entry, i, Parallelism::Pool);
    for (size_t buffer : buffers) {
      if (staged[buffer].lastLaunch != i)
        continue;
      stream.attach(buffer, nullptr);
      staged[buffer].release(source);
    }
  }
}

} // namespace kiln
