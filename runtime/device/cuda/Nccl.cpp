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
  auto isIdle = [](const Event &event) {
    return driver().cuEventQuery.unchecked(event.handle.get()) == Result::Success;
  };
  if (std::uncaught_exceptions() == 0 && std::ranges::all_of(latest, isIdle))
    for (auto &group : groups)
      nccl().ncclCommDestroy.unchecked(group.release());
}

NcclCommObject *CollectiveStream::join(Communicator &host) {
  const NcclLibrary &library = nccl();
  NcclUniqueId id{};
  if (host.rank() == 0)
    library.ncclGetUniqueId(&id);
  host.broadcast(id.bytes);
  groups.push_back(
      create(library.ncclCommInitRank, library.ncclCommAbort, host.size(), id, host.rank()));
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
      nccl().ncclCommGetAsyncError(group.get(), &status);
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

void NcclCommunicator::startAllReduce(const float *input, float *output, size_t count) {
  start([&](StreamObject *stream) {
    nccl().ncclAllReduce(input, output, count, NcclType::F32, Reduction::Sum, group, stream);
  });
}

void NcclCommunicator::startAllGather(const float *shard, float *shards, size_t count) {
  start([&](StreamObject *stream) {
    nccl().ncclAllGather(shard, shards, count, NcclType::F32, group, stream);
  });
}

void NcclCommunicator::startReduceScatter(const float *shards, float *shard, size_t count) {
  start([&](StreamObject *stream) {
    nccl().ncclReduceScatter(shards, shard, count, NcclType::F32, Reduction::Sum, group, stream);
  });
}

void NcclCommunicator::copyRows(const float *from, size_t fromStride, float *to, size_t toStride,
                                size_t rows, size_t count) {
  launches->copyRows(reinterpret_cast<Address>(to), toStride * sizeof(float),
                     reinterpret_cast<Address>(from), fromStride * sizeof(float), rows,
                     count * sizeof(float));
}

} // namespace kiln::cuda
