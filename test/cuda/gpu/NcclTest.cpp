// The collectives of three processes, each with a stand-in GPU.
#include "runtime/device/cuda/Nccl.h"
#include "ExpectError.h"
#include "runtime/device/cuda/Gpu.h"

#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

namespace kiln::cuda {
namespace {

constexpr int rankCount = 3;
constexpr pef::ElementType f32 = pef::ElementType::F32;

/// Broadcasts through a pipe, which is all that NCCL needs of the host.
struct PipeCommunicator : Communicator {
  int size() const override { return rankCount; }
  int rank() const override { return own; }
  void startAllReduce(const void *, void *, size_t, pef::ElementType) override { FAIL(); }
  void startAllGather(const void *, void *, size_t, pef::ElementType) override { FAIL(); }
  void startReduceScatter(const void *, void *, size_t, pef::ElementType) override { FAIL(); }
  void poll() override { FAIL(); }
  void wait() override { FAIL(); }
  void copyRows(const std::byte *, size_t, std::byte *, size_t, size_t, size_t) override { FAIL(); }
  void broadcast(std::span<std::byte> bytes) override {
    if (own != 0) {
      ASSERT_EQ(::read(ends[0], bytes.data(), bytes.size()), bytes.size());
    }
    for (int other = 1; own == 0 && other < rankCount; ++other)
      ASSERT_EQ(::write(ends[1], bytes.data(), bytes.size()), bytes.size());
  }

  int own = 0;
  std::array<int, 2> ends{};
};

void runRank(Communicator &host) {
  Gpu gpu(host.rank());
  CommandStream launches;
  CollectiveStream transfers;
  NcclCommunicator ranks(host, transfers);
  ranks.setLaunchStream(launches);
  DeviceMemory memory(64);
  auto *data = reinterpret_cast<float *>(memory.address());
  PinnedMemory staging(64);
  std::span values(reinterpret_cast<float *>(staging.bytes().data()), 16);
  for (int i = 0; i < 6; ++i)
    values[i] = 10 * host.rank() + i;

  launches.upload(memory.address(), staging.bytes());
  ranks.startReduceScatter(data, data + 6, 2, f32);
  ranks.wait();
  ranks.startAllGather(data + 6, data + 8, 2, f32);
  ranks.wait();
  ranks.copyRows(reinterpret_cast<std::byte *>(data + 9), 4 * sizeof(float),
                 reinterpret_cast<std::byte *>(data + 14), sizeof(float), 2, sizeof(float));
  ranks.startAllReduce(data, data, 6, f32);
  ranks.wait();
  launches.download(staging.bytes(), memory.address());
  transfers.finish();
  launches.finish();
  float share = 30 + 6 * host.rank();
  EXPECT_THAT(values, testing::ElementsAre(30, 33, 36, 39, 42, 45, share, share + 3, 30, 33, 36, 39,
                                           42, 45, 33, 45));
}

TEST(Nccl, CollectivesLieInOrderAmongLaunches) {
  PipeCommunicator host;
  ASSERT_EQ(::pipe(host.ends.data()), 0);
  for (int rank = 1; rank < rankCount; ++rank) {
    if (::fork() == 0) {
      host.own = rank;
      EXPECT_NO_THROW(runRank(host));
      std::_Exit(HasFailure());
    }
  }
  runRank(host);
  for (int status = 0; ::wait(&status) > 0;)
    EXPECT_EQ(status, 0);
}

/// One rank, whose second collective never completes.
struct NetworkFault : testing::Test {
  struct LoneRank final : PipeCommunicator {
    int size() const override { return 1; }
    void broadcast(std::span<std::byte>) override {}
  };

  NetworkFault() { ::setenv("KILN_STANDIN_NETWORK_FAULT_AT", "2", 1); }
  ~NetworkFault() override { ::unsetenv("KILN_STANDIN_NETWORK_FAULT_AT"); }

  void allReduce(NcclCommunicator &ranks) const {
    auto *data = reinterpret_cast<float *>(memory.address());
    ranks.setLaunchStream(launches);
    ranks.startAllReduce(data, data, 1, f32);
    ranks.wait();
    launches.zero(memory.address(), sizeof(float));
  }

  LoneRank host;
  Gpu gpu{0};
  CommandStream launches;
  DeviceMemory memory{sizeof(float)};
  CollectiveStream transfers;
  NcclCommunicator faulty{host, transfers}, healthy{host, transfers};
};

TEST_F(NetworkFault, FailsAWaitForAnotherCommunicatorAndEveryLaterCall) {
  allReduce(faulty);
  transfers.finish();
  allReduce(faulty);
  allReduce(healthy);
  EXPECT_FAILURE(transfers.finish(), "the network failed");
  EXPECT_NO_THROW(launches.finish());
  EXPECT_FAILURE(allReduce(healthy), "the network failed");
}

TEST_F(NetworkFault, IsReportedBeforeALaunchBlocks) {
  auto fillTheQueue = [&] {
    for (int i = 0; i < 2000; ++i)
      allReduce(faulty);
  };
  EXPECT_FAILURE(fillTheQueue(), "the network failed");
}

} // namespace
} // namespace kiln::cuda
