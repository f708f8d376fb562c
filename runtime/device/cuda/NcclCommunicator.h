// Collectives on GPU memory, through NCCL.
#pragma once

#include "runtime/device/collectives/Communicator.h"
#include "runtime/device/cuda/CommandStream.h"
#include "runtime/device/cuda/NcclLibrary.h"

namespace kiln::cuda {

/// A collective runs on its own stream, overlapping the launches between its start and its wait.
/// Neither the start nor the wait blocks the host.
class NcclCommunicator final : public Communicator {
public:
  /// All ranks of `host` must construct this together. A rank's communicators share the `transfers`
  /// stream, because NCCL may deadlock if two of them run in different orders on different GPUs.
  NcclCommunicator(Communicator &host, const CommandStream &transfers);

  /// Sets the stream whose launches the next collectives are ordered with.
  void setLaunchStream(const CommandStream &stream) { launches = &stream; }

  int size() const override { return host.size(); }
  int rank() const override { return host.rank(); }
  void startAllReduce(const float *input, float *output, size_t count) override;
  void startAllGather(const float *shard, float *shards, size_t count) override;
  void startReduceScatter(const float *shards, float *shard, size_t count) override;
  void poll() override {}
  void wait() override { launches->waitFor(finished); }
  void copyRows(const float *from, size_t fromStride, float *to, size_t toStride, size_t rows,
                size_t count) override;
  void broadcast(std::span<std::byte> bytes) override { host.broadcast(bytes); }

private:
  void start(const std::function<void(StreamObject *)> &collective);

  Communicator &host;
  const CommandStream &transfers;
  const CommandStream *launches = nullptr;
  Event ready, finished;
  Owner<NcclCommObject, NcclResult> group;
};

} // namespace kiln::cuda
