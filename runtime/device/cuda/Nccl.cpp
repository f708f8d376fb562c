// Loads NCCL, orders its collectives with a stream's launches, and watches them for network faults.
#include "runtime/device/cuda/Nccl.h"

#include "runtime/base/SharedLibrary.h"

#include <algorithm>
#include <thread>

namespace kiln::cuda {

static NcclLibrary loadNccl() {
  SharedLibrary library(std::array{"libnccl.so.2"}, "this artifact needs NCCL for its several GPUs",
                        "install NCCL 2, and add its directory to LD_LIBRARY_PATH");
  NcclLibrary loaded;
  library.load(loaded.ncclGetErrorString, "ncclGetErrorString");
#define KILN_LOAD(name, ...) loaded.name.load(#name, library.find(#name));
  KILN_NCCL_FUNCTIONS(KILN_LOAD)
#undef KILN_LOAD
  return loaded;
}

const NcclLibrary &nccl() {
  static const NcclLibrary loaded = loadNccl();
  return loaded;
}

std::string describe(NcclResult result) {
  return fmt::format("{}; NCCL_DEBUG=WARN shows why", nccl().ncclGetErrorString(result));
}

// ncclCommDestroy waits for pending collectives, whose other ranks may never arrive after a
// failure. A communicator that is not destroyed here is aborted by its deleter.
CollectiveStream::~CollectiveStream() {
  auto isIdle = [&](const Event &event) {
    return api.cuEventQuery.unchecked(event.handle.get()) == Result::Success;
  };
  if (std::uncaught_exceptions() == 0 && std::ranges::all_of(latest, isIdle))
    for (auto &group : groups)
      library->ncclCommDestroy.unchecked(group.release());
}

NcclCommObject *CollectiveStream::join(Communicator &host) {
  library = &nccl();
  NcclUniqueId id{};
  if (host.rank() == 0)
    library->ncclGetUniqueId(&id);
  host.broadcast(id.bytes);
  groups.push_back(
      create(library->ncclCommInitRank, library->ncclCommAbort, host.size(), id, host.rank()));
  return groups.back().get();
}

void CollectiveStream::abortOnError(const std::function<void()> &work) {
  if (error)
    std::rethrow_exception(error);
  try {
    work();
  } catch (...) {
    error = std::current_exception();
    groups.clear();
    throw;
  }
}

void CollectiveStream::await(const Event &event) const {
  // Errors are read after the event too, because a collective that failed may also have ended.
  for (bool isComplete = false; !isComplete; std::this_thread::yield()) {
    isComplete = event.isComplete();
    for (const auto &group : groups) {
      NcclResult status = NcclResult::Success;
      library->ncclCommGetAsyncError(group.get(), &status);
      if (status != NcclResult::Success && status != NcclResult::InProgress)
        throw failure("a collective between the GPUs failed, so check the network and the other "
                      "ranks: {}",
                      describe(status));
    }
  }
}

void CollectiveStream::start(const CommandStream &launches,
                             const std::function<void(StreamObject *)> &collective,
                             const Event &finished) {
  abortOnError([&] {
    const Event &oldest = latest[started++ % latest.size()];
    await(oldest);
    launches.record(ready);
    stream.waitFor(ready);
    collective(stream.handle());
    stream.record(oldest);
    stream.record(finished);
  });
}

void CollectiveStream::finish() {
  if (started > 0)
    abortOnError([&] { await(latest[(started - 1) % latest.size()]); });
}

static NcclType ncclTypeOf(pef::ElementType type) {
  return type == pef::ElementType::F16    ? NcclType::F16
         : type == pef::ElementType::BF16 ? NcclType::BF16
                                          : NcclType::F32;
}

void NcclCommunicator::startAllReduce(const void *input, void *output, size_t count,
                                      pef::ElementType type) {
  start([&](StreamObject *stream) {
    nccl().ncclAllReduce(input, output, count, ncclTypeOf(type), Reduction::Sum, group, stream);
  });
}

void NcclCommunicator::startAllGather(const void *shard, void *shards, size_t count,
                                      pef::ElementType type) {
  start([&](StreamObject *stream) {
    nccl().ncclAllGather(shard, shards, count, ncclTypeOf(type), group, stream);
  });
}

void NcclCommunicator::startReduceScatter(const void *shards, void *shard, size_t count,
                                          pef::ElementType type) {
  start([&](StreamObject *stream) {
    nccl().ncclReduceScatter(shards, shard, count, ncclTypeOf(type), Reduction::Sum, group, stream);
  });
}

void NcclCommunicator::copyRows(const std::byte *from, size_t fromStride, std::byte *to,
                                size_t toStride, size_t rows, size_t bytes) {
  launches->copyRows(reinterpret_cast<Address>(to), toStride, reinterpret_cast<Address>(from),
                     fromStride, rows, bytes);
}

} // namespace kiln::cuda
