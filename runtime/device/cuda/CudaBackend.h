// Runs a program's PTX and matmuls on one NVIDIA GPU.
#pragma once

#include "runtime/device/Backend.h"
#include "runtime/device/cuda/Gpu.h"
#include "runtime/device/cuda/Kernels.h"
#include "runtime/device/cuda/Nccl.h"

#include <map>
#include <mutex>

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
  void read(const pef::BufferT &buffer, uint64_t offset, std::span<std::byte> bytes) override;
  void write(const pef::BufferT &buffer, uint64_t offset,
             std::span<const std::byte> bytes) override;
  void clearState() override;
  uint64_t spareMemory() const override;
  void requireUsable() const override;
  std::unique_ptr<Queue> makeQueue() override;

private:
  friend class CudaQueue;

  /// The buffer must be in Weights or State storage. Zero for one that the caller attaches.
  cuda::Address addressOf(const pef::BufferT &buffer) const;

  void allocateStorage();
  void checkAttention(std::string_view source);

  cuda::Gpu gpu;
  /// Moves the weights and the state.
  cuda::CommandStream copies;
  cuda::CollectiveStream transfers;
  std::optional<cuda::Kernels> kernels;
  cuda::DeviceMemory ownWeights, state;
  /// An Autograd program has these in place of the two above: the State that is not a gradient.
  std::map<const pef::BufferT *, cuda::DeviceMemory> ownState;
  /// Whether the host has changed the weights or the state since RoundWeights last ran. The first
  /// queue to make a call runs it, and holds the mutex until it has finished.
  bool areRoundedWeightsStale = true;
  std::mutex roundingMutex;
  /// The host copy that `weights` last returned.
  std::vector<std::byte> fetchedWeights;
  std::optional<cuda::NcclCommunicator> tensorRanks, dataRanks;
};

} // namespace kiln
