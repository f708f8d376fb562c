// The scheduler, with a model that returns each sequence's ids.
#include "runtime/engine/Scheduler.h"
#include "runtime/base/Error.h"
#include "runtime/device/Stream.h"

#include <gmock/gmock.h>

#include <mutex>
#include <random>
#include <thread>

using namespace kiln;

namespace {

struct ModelCall {
  size_t sequences, tokens, longest;
  Parallelism parallelism;
};

/// Job i has `shape(i)` as the lengths of its sequences, and i as every id.
struct SchedulerRun {
  size_t jobCount;
  std::function<std::vector<size_t>(size_t)> shape;
  BatchLimits limits{8, 100};
  /// Each client sends its next job when it has an answer.
  size_t clients = SIZE_MAX;
  size_t failingCall = SIZE_MAX;
  /// If they are set, each job has a `prepare` and a `digest` that call these.
  std::function<void(size_t)> whilePreparing, whileDigesting;

  std::vector<ModelCall> calls;
  size_t issued = 0, finished = 0, mostOpen = 0;

  std::optional<Job> nextJob(bool wait) {
    EXPECT_TRUE(!wait || finished == issued) << "waits for input while an answer is due";
    if (issued == jobCount || issued - finished == clients)
      return std::nullopt;
    Job job;
    std::vector<std::vector<float>> expected;
    for (size_t length : shape(issued)) {
      job.sequences.push_back({std::vector<int32_t>(length, issued)});
      expected.emplace_back(length, issued);
    }
    auto digested = std::make_shared<bool>(!whileDigesting);
    if (whilePreparing)
      job.prepare = [this, index = issued, sequences = std::exchange(job.sequences, {})] {
        whilePreparing(index);
        return sequences;
      };
    if (whileDigesting)
      job.digest = [this, index = issued, expected, digested](Outputs outputs) {
        whileDigesting(index);
        *digested = std::ranges::equal(outputs, expected);
      };
    job.finish = [this, index = issued++, expected, digested](Outputs outputs) {
      EXPECT_TRUE(*digested);
      EXPECT_EQ(index, finished++);
      EXPECT_TRUE(std::ranges::equal(outputs, expected));
    };
    mostOpen = std::max(mostOpen, issued - finished);
    return job;
  }

  void run(int threads, bool memoryPerThread = true) {
    ThreadPool pool(threads);
    std::mutex mutex;
    auto echo = [&](const MicroBatch &batch, size_t, Parallelism parallelism, const auto &) {
      std::vector<std::vector<float>> outputs;
      outputs.reserve(batch.sequences.size());
      for (const Sequence *sequence : batch.sequences)
        outputs.emplace_back(sequence->ids.begin(), sequence->ids.end());
      std::lock_guard lock(mutex);
      calls.push_back({batch.sequences.size(), batch.tokens, batch.longest, parallelism});
      if (calls.size() == failingCall)
        throw failure("the model failed");
      return outputs;
    };
    scheduleJobs([this](bool wait) { return nextJob(wait); }, echo, limits, pool,
                 {memoryPerThread});
    EXPECT_EQ(finished, jobCount);
  }
};

std::vector<size_t> randomLengths(size_t seed) {
  std::mt19937 random(seed);
  std::vector<size_t> lengths(random() % 4);
  for (size_t &length : lengths)
    length = 1 + random() % (seed % 3 ? 10 : 100);
  return lengths;
}

std::vector<size_t> oneOfTwenty(size_t) { return {20}; }

TEST(Scheduler, FinishesInOrderWithinTheLimitsOfACall) {
  for (int threads : {1, 2, 5}) {
    for (bool padded : {false, true}) {
      SchedulerRun test{500, randomLengths, {8, 100, padded}};
      test.run(threads);
      for (const ModelCall &call : test.calls) {
        EXPECT_LE(call.sequences, 8U);
        EXPECT_LE(padded ? call.sequences * call.longest : call.tokens, 100U);
      }
    }
  }
}

TEST(Scheduler, FinishesInOrderWhatThreadsPrepareAndDigestInAnyOrder) {
  for (int threads : {1, 2, 5}) {
    SchedulerRun test{500, randomLengths};
    test.whilePreparing = test.whileDigesting = [](size_t job) {
      std::this_thread::sleep_for(std::chrono::microseconds(job % 7 == 0 ? 200 : 0));
    };
    test.run(threads);
  }
}

/// One job's step ends only once another thread has taken that step for a different job.
TEST(Scheduler, ThreadsPrepareAndDigestAtTheSameTime) {
  for (auto step : {&SchedulerRun::whilePreparing, &SchedulerRun::whileDigesting}) {
    SchedulerRun test{900, oneOfTwenty};
    std::atomic<size_t> steps = 0;
    test.*step = [&](size_t job) {
      size_t own = ++steps;
      steps.notify_all();
      if (job == 50)
        steps.wait(own);
    };
    test.run(2);
    EXPECT_EQ(steps, 900U);
  }
}

TEST(Scheduler, StopsAllThreadsOnAnErrorInAStepOfAJob) {
  for (auto step : {&SchedulerRun::whilePreparing, &SchedulerRun::whileDigesting}) {
    SchedulerRun test{900, oneOfTwenty};
    test.*step = [](size_t job) {
      if (job == 50)
        throw failure("the step failed");
    };
    EXPECT_THROW(test.run(3), Error);
    EXPECT_LE(test.finished, 50U);
  }
}

TEST(Scheduler, GivesALoneRequestToThePool) {
  SchedulerRun test{10, oneOfTwenty};
  test.clients = 1;
  test.run(2);
  ASSERT_EQ(test.calls.size(), 10U);
  for (const ModelCall &call : test.calls)
    EXPECT_EQ(call.parallelism, Parallelism::Pool);
}

TEST(Scheduler, SharesEveryCallWhenThereIsMemoryForOne) {
  SchedulerRun test{100, oneOfTwenty};
  test.run(3, /*memoryPerThread=*/false);
  ASSERT_EQ(test.calls.size(), 20U);
  for (const ModelCall &call : test.calls)
    EXPECT_EQ(call.parallelism, Parallelism::Pool);
}

TEST(Scheduler, FillsACallForEachThreadAndShrinksTheLastOnes) {
  SchedulerRun test{100, oneOfTwenty};
  test.run(2);
  std::vector<size_t> sizes;
  for (const ModelCall &call : test.calls) {
    EXPECT_EQ(call.parallelism, Parallelism::CallingThread);
    sizes.push_back(call.sequences);
  }
  EXPECT_GE(std::ranges::count(sizes, 5), 19);
  EXPECT_GE(std::ranges::count(sizes, 1), 2);
}

TEST(Scheduler, KeepsCallsLargeForClientsThatWaitForTheirAnswers) {
  SchedulerRun test{2000, oneOfTwenty, {64, 512}};
  test.clients = 30;
  test.run(2);
  EXPECT_LT(test.calls.size(), 2000U / 4);
}

TEST(Scheduler, HoldsABoundedNumberOfJobs) {
  SchedulerRun test{20'000, [](size_t job) { return std::vector<size_t>(job == 0, 5); }};
  test.run(2);
  EXPECT_LT(test.mostOpen, 2000U);
}

TEST(Scheduler, StopsAllThreadsOnAnError) {
  SchedulerRun test{10'000, oneOfTwenty};
  test.failingCall = 7;
  EXPECT_THROW(test.run(3), Error);
  EXPECT_LT(test.finished, 100U);
}

/// Runs one job of two launches. An urgent job arrives before it, or during its first launch.
std::string orderOfEvents(Arenas arenas) {
  ThreadPool pool(1);
  std::string events;
  auto makeJob = [&](char name) {
    return Job{{{{name}}},
               [&events, name](Outputs) { events += fmt::format("finish {}, ", name); }};
  };
  std::optional<Job> slow = makeJob('s'), urgent;
  auto run = [&](const MicroBatch &batch, size_t arena, Parallelism, const auto &afterLaunch) {
    auto name = static_cast<char>(batch.sequences.front()->ids.front());
    for (int launch = 0; launch < (name == 's' ? 2 : 1); ++launch) {
      events += fmt::format("{} in {}, ", name, arena);
      if (name == 's' && launch == 0 && arenas.haveSpares)
        urgent = makeJob('u');
      if (afterLaunch)
        afterLaunch();
    }
    return std::vector<std::vector<float>>(1);
  };
  if (!arenas.haveSpares)
    urgent = makeJob('u');
  scheduleJobs(
      [&](bool) { return std::exchange(slow, std::nullopt); }, run, {8, 100}, pool, arenas,
      {[&] { return urgent.has_value(); }, [&] { return std::exchange(urgent, std::nullopt); }});
  return events;
}

} // namespace

TEST(Scheduler, AnUrgentJobSuspendsACallOnlyWithASpareArena) {
  EXPECT_EQ(orderOfEvents({.haveSpares = true}), "s in 0, u in 1, finish u, s in 0, finish s, ");
  EXPECT_EQ(orderOfEvents({.haveSpares = false}), "u in 0, finish u, s in 0, s in 0, finish s, ");
}

TEST(Scheduler, NoThreadGoesOnAloneAfterAPauseInTheInput) {
  constexpr size_t burst = 16;
  size_t issued = 0, finished = 0, pollsAfterBurst = 0;
  auto source = [&](bool wait) -> std::optional<Job> {
    if (issued < burst) {
      ++issued;
      return Job{{{{1}}}, [&](Outputs) { ++finished; }};
    }
    pollsAfterBurst += finished == burst && !wait;
    return std::nullopt;
  };
  auto run = [](const MicroBatch &batch, auto &&...) {
    return std::vector<std::vector<float>>(batch.sequences.size());
  };
  ThreadPool pool(4);
  scheduleJobs(source, run, {8, 100}, pool);
  EXPECT_EQ(pollsAfterBurst, 1U);
}
