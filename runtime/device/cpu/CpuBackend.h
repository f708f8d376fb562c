// Runs a program's ELF image on the threads of this process.
#pragma once

#include "runtime/device/Backend.h"
#include "runtime/device/cpu/CodeImage.h"

namespace kiln {

class CpuBackend final : public Backend {
public:
  /// If this CPU cannot run the code, the error suggests a compile command that would work.
  CpuBackend(const pef::ProgramT &program, std::span<const std::byte> code, std::string_view source,
             const Peers *peers, ThreadPool &pool);

  void mapWeights(const Artifact &artifact) override;
  void reserveWeights() override;
  std::span<const std::byte> weights() override { return weightBytes; }
  void read(const pef::BufferT &buffer, uint64_t offset, std::span<std::byte> bytes) override;
  void write(const pef::BufferT &buffer, uint64_t offset,
             std::span<const std::byte> bytes) override;
  void clearState() override { state.clear(); }
  uint64_t spareMemory() const override;
  std::unique_ptr<Queue> makeQueue() override;

private:
  friend class CpuQueue;

  std::span<std::byte> bytesOf(const pef::BufferT &buffer);

  CodeImage image;
  std::vector<KernelFunction> kernels;
  Pages ownWeights, state;
  std::span<const std::byte> weightBytes;
  ThreadPool &pool;
};

} // namespace kiln
