// The thread pool, and the count of cores that sizes it.
#include "runtime/device/ThreadPool.h"

#include "ExpectError.h"
#include "ScratchDirectory.h"
#include "runtime/device/Cores.h"

#include <latch>
#include <thread>

namespace kiln {

class ThreadPoolTest : public testing::TestWithParam<int> {
protected:
  ThreadPool pool{GetParam()};
};
INSTANTIATE_TEST_SUITE_P(Threads, ThreadPoolTest, testing::Values(1, 2, 13));

TEST_P(ThreadPoolTest, RunsOnAllThreadsAtOnceAlsoAfterTheySlept) {
  std::vector<int> calls(pool.size());
  for (int round = 0; round < 3; ++round) {
    std::latch everyone(pool.size());
    pool.runOnAll([&](int thread) {
      everyone.arrive_and_wait();
      ++calls[thread];
    });
    std::this_thread::sleep_for(std::chrono::milliseconds(3));
  }
  EXPECT_THAT(calls, testing::Each(3));
}

TEST_P(ThreadPoolTest, FinishesEachJobBeforeTheNext) {
  std::vector<int> counts(37);
  for (int round = 1; round <= 3000; ++round) {
    pool.forRanges(counts.size(), 2, [&](size_t begin, size_t end) {
      for (size_t i = begin; i < end; ++i)
        ++counts[i];
    });
    ASSERT_EQ(std::ranges::count(counts, round), 37);
  }
}

TEST_P(ThreadPoolTest, RethrowsAndStaysUsable) {
  auto failLast = [&](int thread) {
    if (thread == pool.size() - 1)
      throw badInput("line 7");
  };
  EXPECT_BAD_INPUT(pool.runOnAll(failLast), "line 7");
  std::atomic<int> nested = 0;
  pool.runOnAll([&](int) { pool.runOnAvailable([&](int thread) { nested += thread == 0; }); });
  EXPECT_EQ(nested, pool.size());
  EXPECT_FAILURE(pool.runOnAvailable([&](int) { pool.runOnAll([](int) {}); }), "busy");
}

TEST(Cores, SizeThePool) {
  EXPECT_EQ(ThreadPool().size(), availableCores());
  EXPECT_BAD_INPUT(ThreadPool(-1), "--threads");
  EXPECT_BAD_INPUT(ThreadPool(ThreadPool::maxThreads + 1), "--threads");
}

TEST(Cores, FollowTheTightestQuotaOfVersion2) {
  ScratchDirectory root;
  EXPECT_EQ(cgroupCores(root.path), std::nullopt);
  root.write("proc/self/cgroup", "0::/pod/box\n");
  root.write("sys/fs/cgroup/pod/box/cpu.max", "max 100000\n");
  EXPECT_EQ(cgroupCores(root.path), std::nullopt);
  root.write("sys/fs/cgroup/cpu.max", "800000 100000\n");
  root.write("sys/fs/cgroup/pod/cpu.max", "250000 100000\n");
  EXPECT_EQ(cgroupCores(root.path), 3);
}

TEST(Memory, FollowsTheTightestLimitOfEitherVersion) {
  ScratchDirectory root;
  root.write("proc/self/cgroup", "0::/pod/box\n");
  root.write("sys/fs/cgroup/pod/box/memory.max", "max\n");
  EXPECT_EQ(cgroupMemory(root.path), std::nullopt);
  root.write("sys/fs/cgroup/pod/memory.max", "4096000\n");
  root.write("sys/fs/cgroup/memory.max", "8192000\n");
  EXPECT_EQ(cgroupMemory(root.path), 4096000U);
  root.write("proc/self/cgroup", "5:cpu:/other\n4:memory:/docker/1f\n");
  root.write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
  EXPECT_EQ(cgroupMemory(root.path), std::nullopt);
  root.write("sys/fs/cgroup/memory/docker/1f/memory.limit_in_bytes", "2048000\n");
  EXPECT_EQ(cgroupMemory(root.path), 2048000U);
}

TEST(Cores, FollowAContainersQuotaOfVersion1) {
  ScratchDirectory root;
  root.write("proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/1f\n");
  root.write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  root.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(cgroupCores(root.path), std::nullopt);
  root.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "200000\n");
  EXPECT_EQ(cgroupCores(root.path), 2);
}

} // namespace kiln
