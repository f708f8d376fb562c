// Collectives on GPU memory, and the part of the NCCL API that they use.
#pragma once

#include "runtime/device/collectives/Collectives.h"
#include "runtime/device/cuda/Driver.h"
#include "runtime/device/cuda/Gpu.h"

#include <array>
#include <cstddef>
#include <exception>
#include <vector>

namespace kiln::cuda {

enum class NcclResult : unsigned { Success = 0, InProgress = 7 };
enum class NcclType : unsigned { F16 = 6, F32 = 7, BF16 = 9 };
enum class Reduction : unsigned { Sum = 0 };

struct NcclCommObject;

struct NcclUniqueId {
  std::array<std::byte, 128> bytes;
};

#define KILN_NCCL_FUNCTIONS(X)                                                                     \
  X(ncclGetUniqueId, NcclUniqueId *)                                                               \
  X(ncclCommInitRank, NcclCommObject **, int, NcclUniqueId, int)                                   \
  X(ncclCommGetAsyncError, NcclCommObject *, NcclResult *)                                         \
  X(ncclCommDestroy, NcclCommObject *)                                                             \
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

/// The stream of a rank's collectives, and the communicators that use it. They share one stream,
/// because NCCL may deadlock if two of them run in different orders on different GPUs.
///
/// After a network fault a collective never completes, and a blocking wait for it never returns. So
/// the host polls, and asks NCCL for errors in between. On an error it aborts every communicator,
/// which ends their kernels, and throws.
class CollectiveStream {
public:
  CollectiveStream() = default;
  CollectiveStream(const CollectiveStream &) = delete;
  CollectiveStream &operator=(const CollectiveStream &) = delete;
  ~CollectiveStream();

  /// Creates a communicator, which this object owns. All ranks of `host` must call it together.
  NcclCommObject *join(Communicator &host);

  /// Enqueues a collective behind the work in `launches`, and records `finished` after it.
  void start(const CommandStream &launches, const std::function<void(StreamObject *)> &collective,
             const Event &finished);

  /// Waits for every collective. Call it before any blocking wait for work that follows one.
  void finish();

private:
  /// Runs `work`. If it throws, this call and every later one fail with its error.
  void abortOnError(const std::function<void()> &work);
  void await(const Event &event) const;

  const Driver &api = driver();
  /// Null until there is a communicator, so that a single GPU needs no NCCL.
  const NcclLibrary *library = nullptr;
  CommandStream stream;
  Event ready;
  /// Recorded after the latest collectives, in rotation. A launch blocks once about a thousand are
  /// pending, and then nothing would poll, so the host gets no further ahead than these.
  std::array<Event, 4> latest;
  uint64_t started = 0;
  /// Their deleter is ncclCommAbort.
  std::vector<Owner<NcclCommObject, NcclResult>> groups;
  std::exception_ptr error;
};

/// A collective runs on its own stream, overlapping the launches between its start and its wait.
/// The wait does not block the host.
class NcclCommunicator final : public Communicator {
public:
  /// All ranks of `host` must construct this together.
  NcclCommunicator(Communicator &host, CollectiveStream &transfers)
      : host(host), transfers(transfers), group(transfers.join(host)) {}

  /// Sets the stream whose launches the next collectives are ordered with.
  void setLaunchStream(const CommandStream &stream) { launches = &stream; }

  int size() const override { return host.size(); }
  int rank() const override { return host.rank(); }
  void startAllReduce(const void *input, void *output, size_t count,
                      pef::ElementType type) override;
  void startAllGather(const void *shard, void *shards, size_t count,
                      pef::ElementType type) override;
  void startReduceScatter(const void *shards, void *shard, size_t count,
                          pef::ElementType type) override;
  void poll() override {}
  void wait() override { launches->waitFor(finished); }
  void copyRows(const std::byte *from, size_t fromStride, std::byte *to, size_t toStride,
                size_t rows, size_t bytes) override;
  void broadcast(std::span<std::byte> bytes) override { host.broadcast(bytes); }

private:
  void start(const std::function<void(StreamObject *)> &collective) {
    transfers.start(*launches, collective, finished);
  }

  Communicator &host;
  CollectiveStream &transfers;
  const CommandStream *launches = nullptr;
  Event finished;
  NcclCommObject *group;
};

} // namespace kiln::cuda
