// Collectives on GPU memory, and the part of the NCCL API that they use.
#pragma once

#include "runtime/device/collectives/Collectives.h"
#include "runtime/device/cuda/Driver.h"
#include "runtime/device/cuda/Gpu.h"

#include <array>
#include <cstddef>

namespace kiln::cuda {

enum class NcclResult : unsigned { Success = 0 };
enum class NcclType : unsigned { F32 = 7 };
enum class Reduction : unsigned { Sum = 0 };

struct NcclCommObject;

struct NcclUniqueId {
  std::array<std::byte, 128> bytes;
};

#define KILN_NCCL_FUNCTIONS(X)                                                                     \
  X(ncclGetUniqueId, NcclUniqueId *)                                                               \
  X(ncclCommInitRank, NcclCommObject **, int, NcclUniqueId, int)                                   \
  X(ncclCommAbort, NcclCommObject *)                                                               \
  X(ncclAllReduce, const void *, void *, size_t, NcclType, Reduction, NcclCommObject *,            \
    StreamObject *)                                                                                \
  X(ncclReduceScatter, const void *, void *, size_t, NcclType, Reduction, NcclCommObject *,        \
    StreamObject *)                                                                                \
  X(ncclAllGather, const void *, void *, size_t, NcclType, NcclCommObject *, StreamObject *)

struct NcclLibrary {
  const char *(*ncclGetErrorString)(NcclResult) = nullptr;

#define KILN_DECLARE(name, ...) Checked<NcclResult, __VA_ARGS__> name;
  KILN_NCCL_FUNCTIONS(KILN_DECLARE)
#undef KILN_DECLARE
};

/// Loads the library on the first call.
const NcclLibrary &nccl();

std::string describe(NcclResult result);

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
