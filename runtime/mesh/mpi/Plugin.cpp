// The MPI plug-in, which is compiled once against each implementation's mpi.h.
#include "runtime/base/SharedLibrary.h"
#include "runtime/mesh/MpiPlugin.h"

#include <mpi.h>

#include <vector>

namespace kiln {
namespace {

class Communicator final : public MpiCommunicator {
public:
  explicit Communicator(MPI_Comm handle) : handle(handle) {
    MPI_Comm_size(handle, &count);
    MPI_Comm_rank(handle, &ownRank);
  }

  int size() const override { return count; }
  int rank() const override { return ownRank; }

  std::unique_ptr<MpiCommunicator> split(int color) const override {
    MPI_Comm part = MPI_COMM_NULL;
    MPI_Comm_split(handle, color, ownRank, &part);
    return std::make_unique<Communicator>(part);
  }

  std::unique_ptr<MpiCommunicator> splitByMachine() const override {
    MPI_Comm part = MPI_COMM_NULL;
    MPI_Comm_split_type(handle, MPI_COMM_TYPE_SHARED, ownRank, MPI_INFO_NULL, &part);
    return std::make_unique<Communicator>(part);
  }

  std::span<std::byte> allocateShared(size_t bytes) const override {
    auto size = static_cast<MPI_Aint>(ownRank == 0 ? bytes : 0);
    MPI_Win window = MPI_WIN_NULL;
    void *start = nullptr;
    int unit = 1;
    MPI_Win_allocate_shared(size, unit, MPI_INFO_NULL, handle, static_cast<void *>(&start),
                            &window);
    MPI_Win_shared_query(window, /*rank=*/0, &size, &unit, static_cast<void *>(&start));
    windows().push_back(window);
    return {static_cast<std::byte *>(start), bytes};
  }

  void startSend(std::span<const std::byte> data, int to, int tag) override {
    MPI_Isend(data.data(), static_cast<int>(data.size()), MPI_BYTE, to, tag, handle, newRequest());
  }

  void startReceive(std::span<std::byte> data, int from, int tag) override {
    MPI_Irecv(data.data(), static_cast<int>(data.size()), MPI_BYTE, from, tag, handle,
              newRequest());
  }

  void startBroadcast(std::span<std::byte> data) override {
    MPI_Ibcast(data.data(), static_cast<int>(data.size()), MPI_BYTE, /*root=*/0, handle,
               newRequest());
  }

  void startAllReduce(const float *input, float *output, int size) override {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): that is how mpi.h defines MPI_IN_PLACE.
    const void *own = input == output ? MPI_IN_PLACE : input;
    MPI_Iallreduce(own, output, size, MPI_FLOAT, MPI_SUM, handle, newRequest());
  }

  void startAllGather(const float *shard, float *shards, int size) override {
    MPI_Iallgather(shard, size, MPI_FLOAT, shards, size, MPI_FLOAT, handle, newRequest());
  }

  void startReduceScatter(const float *shards, float *shard, int size) override {
    MPI_Ireduce_scatter_block(shards, shard, size, MPI_FLOAT, MPI_SUM, handle, newRequest());
  }

  size_t pending() const override { return requests.size(); }

  void test() override {
    int done = 1;
    if (!requests.empty())
      MPI_Testall(static_cast<int>(requests.size()), requests.data(), &done, MPI_STATUSES_IGNORE);
    if (done)
      requests.clear();
  }

  bool probe(int tag) const override {
    int found = 0;
    MPI_Iprobe(MPI_ANY_SOURCE, tag, handle, &found, MPI_STATUS_IGNORE);
    return found != 0;
  }

  /// MPICH requires these windows to be freed before MPI_Finalize.
  static std::vector<MPI_Win> &windows() {
    static std::vector<MPI_Win> all;
    return all;
  }

private:
  MPI_Request *newRequest() { return &requests.emplace_back(); }

  MPI_Comm handle;
  int count = 0, ownRank = 0;
  std::vector<MPI_Request> requests;
};

std::unique_ptr<MpiCommunicator> initialize() {
  int provided = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
  return std::make_unique<Communicator>(MPI_COMM_WORLD);
}

void finalize() {
  for (MPI_Win &window : Communicator::windows())
    MPI_Win_free(&window);
  MPI_Finalize();
}

} // namespace
} // namespace kiln

KILN_PLUGIN(kiln::MpiPlugin){kiln::initialize, kiln::finalize};
