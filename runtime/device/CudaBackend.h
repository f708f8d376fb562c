// Runs a program's PTX and matmuls on one NVIDIA GPU.
#pragma once

#include "runtime/cuda/Gpu.h"
#include "runtime/cuda/Kernels.h"
#include "runtime/cuda/Memory.h"
#include "runtime/cuda/NcclCommunicator.h"
#include "runtime/device/Backend.h"
#include "runtime/device/Pages.h"

#include <mutex>
#include <set>

namespace kiln {

class CudaBackend final : public Backend {
public:
  /// Checks the GPU, its memory and the libraries, and runs the program's self-check.
  CudaBackend(const pef::ProgramT &program, std::span<const std::byte> code,
              std::string_view source, const Peers *peers, int firstGpu);
  ~CudaBackend() override { gpu.makeCurrent(); }

  void mapWeights(const Artifact &artifact) override;
  void reserveWeights() override;
  std::span<const std::byte> weights() override;
  std::span<std::byte> lend(const pef::BufferT &buffer) override;
  void read(const pef::BufferT &buffer, uint64_t offset, std::span<std::byte> bytes) override;
  void write(const pef::BufferT &buffer, uint64_t offset,
             std::span<const std::byte> bytes) override;
  void clearState() override;
  std::unique_ptr<Queue> makeQueue() override;

private:
  friend class CudaQueue;

  /// A storage on the GPU, and the host's memory for those of its buffers that are lent.
  struct Mirrored {
    explicit Mirrored(uint64_t size) : device(size), host(size) {}

    cuda::DeviceMemory device;
    Pages host;
    std::set<std::pair<uint64_t, uint64_t>> lentRanges;
  };

  Mirrored &storageOf(const pef::BufferT &buffer) {
    return buffer.storage == pef::Storage::State ? *state : *ownWeights;
  }

  /// Makes the GPU current on this thread, with all that was lent back in its memory.
  void resume();
  void checkAttention(std::string_view source);

  cuda::Gpu gpu;
  /// For the weights and the state, and for collectives.
  cuda::CommandStream copies, transfers;
  std::optional<cuda::Kernels> kernels;
  std::optional<Mirrored> ownWeights, state;
  std::optional<cuda::NcclCommunicator> tensorRanks, dataRanks;
  /// Queues on several threads may resume at once.
  std::mutex resuming;
};

} // namespace kiln
