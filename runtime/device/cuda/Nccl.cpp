// Loads NCCL, and orders its collectives with a stream's launches using two events.
#include "runtime/device/cuda/Nccl.h"

#include "runtime/base/SharedLibrary.h"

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

NcclCommunicator::NcclCommunicator(Communicator &host, const CommandStream &transfers)
    : host(host), transfers(transfers) {
  const NcclLibrary &library = nccl();
  NcclUniqueId id{};
  if (host.rank() == 0)
    library.ncclGetUniqueId(&id);
  host.broadcast(id.bytes);
  // The deleter is ncclCommAbort. All calls have finished by then unless one failed, and in that
  // case ncclCommDestroy would wait for ranks that may never arrive.
  group = create(library.ncclCommInitRank, library.ncclCommAbort, host.size(), id, host.rank());
}

void NcclCommunicator::start(const std::function<void(StreamObject *)> &collective) {
  launches->record(ready);
  transfers.waitFor(ready);
  collective(transfers.handle());
  transfers.record(finished);
}

void NcclCommunicator::startAllReduce(const float *input, float *output, size_t count) {
  start([&](StreamObject *stream) {
    nccl().ncclAllReduce(input, output, count, NcclType::F32, Reduction::Sum, group.get(), stream);
  });
}

void NcclCommunicator::startAllGather(const float *shard, float *shards, size_t count) {
  start([&](StreamObject *stream) {
    nccl().ncclAllGather(shard, shards, count, NcclType::F32, group.get(), stream);
  });
}

void NcclCommunicator::startReduceScatter(const float *shards, float *shard, size_t count) {
  start([&](StreamObject *stream) {
    nccl().ncclReduceScatter(shards, shard, count, NcclType::F32, Reduction::Sum, group.get(),
                             stream);
  });
}

void NcclCommunicator::copyRows(const float *from, size_t fromStride, float *to, size_t toStride,
                                size_t rows, size_t count) {
  launches->copyRows(reinterpret_cast<Address>(to), toStride * sizeof(float),
                     reinterpret_cast<Address>(from), fromStride * sizeof(float), rows,
                     count * sizeof(float));
}

} // namespace kiln::cuda
