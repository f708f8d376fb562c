// One arena and one stream on a GPU, with pinned memory for the ports.
#pragma once

#include "runtime/device/cuda/Cublas.h"
#include "runtime/device/cuda/CudaBackend.h"

#include <map>

namespace kiln {

class CudaQueue final : public Queue {
public:
  /// The GPU must be current.
  explicit CudaQueue(CudaBackend &backend);
  ~CudaQueue() override { backend.gpu.makeCurrent(); }

  std::span<std::byte> port(size_t buffer) override;
  void call(size_t entry, CallPart part, Parallelism) override;
  void timeCall(size_t entry, CallPart part, Parallelism, const LaunchTimer &timer) override;
  void sendInputs(size_t entry, CallPart part) override;
  void launch(size_t entry, size_t index, Parallelism) override;
  void fetchOutputs(size_t entry, CallPart part) override;
  std::span<const std::byte> buffer(size_t index) override;
  void attach(size_t index, const std::byte *address) override;
  void commitMemory() override { resume(); }
  void releaseMemory() override;

private:
  /// The device-side value that a Rows argument points to: the real and the padded row count.
  struct RowCounts {
    int32_t count, filled;
  };

  /// An entry point's CUDA graphs for each bucket seen so far. A bucket has none after its first
  /// call, and from then on one for each segment of launches between collectives.
  struct GraphCache {
    std::vector<size_t> spaces;
    std::map<std::vector<int64_t>, std::vector<cuda::Graph>> graphs;
  };

  /// Makes the GPU current, and allocates the arena if it has been released.
  void resume();
  void dropGraphs();
  void uploadArgumentTables();
  void sendRows();
  void refreshRoundedWeights();
  /// Waits for launches among which there may be collectives.
  void finish();
  std::vector<cuda::Graph> *graphsFor(size_t entry, CallPart part);
  std::vector<uint64_t> argumentsOf(const pef::LaunchT &launch) const;
  std::span<std::byte> portRows(const pef::PortT &port, std::span<const int64_t> rows);
  void enqueue(const pef::LaunchT &launch);
  void enqueueCollective(const pef::LaunchT &launch);
  void enqueueMatmul(const pef::LaunchT &launch);

  CudaBackend &backend;
  std::optional<cuda::DeviceMemory> arena;
  cuda::DeviceMemory rowCounts;
  cuda::PinnedMemory stagedRowCounts;
  std::vector<int64_t> filled;
  std::vector<cuda::Address> addresses;
  /// Whether an address has changed since the graphs and the argument tables were made.
  bool hasMovedBuffers = false;
  /// Both are keyed by buffer index.
  std::map<size_t, cuda::PinnedMemory> stagedPorts;
  std::map<size_t, cuda::DeviceMemory> attached;
  /// The arguments of each indirect launch.
  std::map<const pef::LaunchT *, cuda::DeviceMemory> argumentTables;
  std::vector<std::byte> lastBuffer;
  cuda::Matmuls matmuls;
  std::vector<GraphCache> graphCaches;
  /// False once another thread has invalidated a capture. That thread's call failed too, so trying
  /// again would harm it again.
  bool capturesGraphs = true;
  /// `timeCall` records one before its first launch, and one after each.
  std::vector<cuda::Event> timestamps;
  cuda::CommandStream stream;
};

} // namespace kiln
