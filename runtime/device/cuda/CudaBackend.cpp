// Owns a program's weights and state on the GPU. A machine that cannot run the program is rejected
// before any work is done.
#include "runtime/device/cuda/CudaBackend.h"

#include "runtime/base/ByteSize.h"
#include "runtime/device/Cores.h"
#include "runtime/device/cuda/Cublas.h"
#include "runtime/pef/CompileCommand.h"
#include "runtime/pef/Signature.h"

#include <cstdlib>
#include <set>

namespace kiln {

static int chooseGpu(int firstGpu, const Peers *peers) {
  int count = cuda::gpuCount();
  // A launcher may make only one GPU visible to each rank.
  if (!peers || (count == 1 && std::getenv("CUDA_VISIBLE_DEVICES")))
    return firstGpu;
  if (peers->localRanks > 1 && firstGpu + peers->localRanks > count)
    throw badInput("the {} ranks on this machine need a GPU each, from GPU {} on, and it has {}; "
                   "compile for a smaller mesh, or spread the ranks over more machines",
                   peers->localRanks, firstGpu, count);
  return firstGpu + peers->localRank;
}

static void requireCapability(const cuda::Gpu &gpu, const pef::ProgramT &program,
                              std::string_view source) {
  constexpr unsigned oldestTarget = 75;
  unsigned capability = gpu.capability();
  unsigned wanted = program.target->compute_capability;
  // A target such as sm_90a has instructions that later GPUs lack.
  if (capability == wanted || (capability > wanted && !program.target->name.ends_with('a')))
    return;
  if (capability > wanted)
    throw badInput("{} is for the target '{}', which runs on no later GPU, and {} is sm_{}; "
                   "compile it with:\n  {}",
                   source, program.target->name, gpu.name(), capability,
                   compileCommand(program, {{"target", fmt::format("cuda:sm_{}", wanted)}}));
  bool isSupported = capability >= oldestTarget;
  std::string target = capability >= 80 ? "cuda:sm_80" : isSupported ? "cuda:sm_75" : "host";
  throw badInput("{} is for the target '{}', and {} is older, sm_{}; {}compile it with:\n  {}",
                 source, program.target->name, gpu.name(), capability,
                 isSupported ? "" : "Kiln needs sm_75 or later, so to run on the CPU, ",
                 compileCommand(program, {{"target", target}}));
}

static void requireMemory(const cuda::Gpu &gpu, const pef::ProgramT &program,
                          std::string_view source) {
  uint64_t persistent =
      cuda::Matmuls::workspaceBytes +
      (pef::isAutograd(program) ? 0 : program.weights_bytes + program.state_bytes);
  uint64_t free = gpu.freeBytes();
  if (persistent + program.arena_bytes <= free)
    return;
  // The driver takes memory of its own for code and graphs.
  std::string budget = fmt::format("{}MiB", (free - free / 16) >> 20);
  std::string advice =
      persistent >= free
          ? "its weights and state alone do not fit, so shard them across more GPUs with "
            "--tensor-parallel, or choose another GPU with --device"
          : "stop other programs on it, or compile it with:\n  " +
                compileCommand(program, {{"memory_budget", budget}});
  throw failure("{} needs {} of device memory, and {} has {} free; {}", source,
                approximateByteSize(persistent + program.arena_bytes), gpu.name(),
                approximateByteSize(free), advice);
}

CudaBackend::CudaBackend(const pef::ProgramT &program, std::span<const std::byte> code,
                         std::string_view source, const Peers *peers, int firstGpu)
    : Backend(program, peers), gpu(chooseGpu(firstGpu, peers)) {
  requireCapability(gpu, program, source);
  requireMemory(gpu, program, source);
  cuda::blas();
  if (peers && peers->tensor.size() > 1)
    tensorRanks.emplace(peers->tensor, transfers);
  if (peers && peers->data.size() > 1)
    dataRanks.emplace(peers->data, transfers);
  kernels.emplace(program, code, source);
  allocateStorage();
  checkAttention(source);
}

void CudaBackend::allocateStorage() {
  if (!pef::isAutograd(program)) {
    ownWeights = cuda::DeviceMemory(program.weights_bytes);
    state = cuda::DeviceMemory(program.state_bytes);
    return clearState();
  }
  std::set<int64_t> gradients;
  for (const auto &parameter : program.parameters)
    gradients.insert(parameter->gradient);
  for (int64_t i = 0; i < std::ssize(program.buffers); ++i)
    if (const pef::BufferT &buffer = *program.buffers[i];
        buffer.storage == pef::Storage::State && !gradients.contains(i))
      copies.zero(ownState.emplace(&buffer, buffer.size).first->second.address(), buffer.size);
  copies.finish();
}

cuda::Address CudaBackend::addressOf(const pef::BufferT &buffer) const {
  if (auto own = ownState.find(&buffer); own != ownState.end())
    return own->second.address();
  cuda::Address start = (buffer.storage == pef::Storage::State ? state : ownWeights).address();
  return start ? start + buffer.offset : 0;
}

uint64_t CudaBackend::spareMemory() const {
  gpu.makeCurrent();
  return gpu.freeBytes();
}

// A fault is sticky: every later call in the context reports it, even a wait for an idle stream.
void CudaBackend::requireUsable() const {
  gpu.makeCurrent();
  copies.finish();
}

void CudaBackend::checkAttention(std::string_view source) {
  std::optional<size_t> entry = pef::indexOf(program.entry_points, pef::EntryRole::SelfCheck);
  if (!entry)
    return;
  const pef::PortT *port =
      pef::findRole(program.entry_points[*entry]->outputs, pef::PortRole::Error);
  if (!port || program.buffers[port->buffer]->size < sizeof(float))
    throw badInput("{} is not valid: its self-check has no result; compile it again", source);
  std::unique_ptr<Queue> queue = makeQueue();
  for (size_t i = 0; i < program.spaces.size(); ++i)
    queue->setRows(i, program.spaces[i]->bound);
  queue->call(*entry, CallPart::Whole, Parallelism::CallingThread);
  float error = *reinterpret_cast<const float *>(queue->port(port->buffer).data());
  if (!(error <= 1))
    throw failure(
        "the fused attention of {} disagrees with the unfused form on {}, by {:.3g} times "
        "what rounding allows. Please report this. To disable it, compile with a "
        "decision file that has the rule {{\"match\": \"**\", \"attention\": \"unfused\"}}",
        source, gpu.name(), error);
}

void CudaBackend::mapWeights(const Artifact &artifact) {
  gpu.makeCurrent();
  areRoundedWeightsStale = true;
  copies.upload(ownWeights.address(), artifact.weights(availableCores(), tensorRank()));
  copies.finish();
}

void CudaBackend::reserveWeights() {
  gpu.makeCurrent();
  areRoundedWeightsStale = true;
  copies.zero(ownWeights.address(), program.weights_bytes);
  copies.finish();
}

std::span<const std::byte> CudaBackend::weights() {
  gpu.makeCurrent();
  fetchedWeights.resize(program.weights_bytes);
  copies.download(fetchedWeights, ownWeights.address());
  copies.finish();
  return fetchedWeights;
}

void CudaBackend::read(const pef::BufferT &buffer, uint64_t offset, std::span<std::byte> bytes) {
  gpu.makeCurrent();
  copies.download(bytes, addressOf(buffer) + offset);
  copies.finish();
}

void CudaBackend::write(const pef::BufferT &buffer, uint64_t offset,
                        std::span<const std::byte> bytes) {
  gpu.makeCurrent();
  areRoundedWeightsStale = true;
  copies.upload(addressOf(buffer) + offset, bytes);
  copies.finish();
}

void CudaBackend::clearState() {
  gpu.makeCurrent();
  areRoundedWeightsStale = true;
  copies.zero(state.address(), program.state_bytes);
  copies.finish();
}

} // namespace kiln
