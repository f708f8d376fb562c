// Hands a job to the workers through one atomic word. Idle workers spin briefly and then sleep.
#include "runtime/device/ThreadPool.h"

#include "runtime/base/Error.h"
#include "runtime/device/Cores.h"

#include <sched.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

namespace kiln {
namespace {

/// This exceeds both the wait for the last task of a launch and the time to wake a sleeping thread.
constexpr std::chrono::microseconds spinTime{500};

void relax() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#else
  asm volatile("yield");
#endif
}

void confineTo(int core) {
  cpu_set_t only{};
  CPU_SET(core, &only);
  ::sched_setaffinity(0, sizeof only, &only);
}

/// Pins each thread to its own core if the pool uses all the cores in the affinity mask. Otherwise
/// the OS may wake a worker on the core of the thread that woke it, and leave both there for
/// seconds.
class CorePinning {
public:
  explicit CorePinning(int threads) {
    if (threads > 1 && ::sched_getaffinity(0, sizeof allowed, &allowed) == 0 &&
        CPU_COUNT(&allowed) == threads)
      for (int core = 0; core < CPU_SETSIZE; ++core)
        if (CPU_ISSET(core, &allowed))
          cores.push_back(core);
  }

  void pinWorker(int thread) const {
    if (!cores.empty())
      confineTo(cores[thread]);
  }

  /// The pool does not own the calling thread, so that thread is pinned to the free core only until
  /// `releaseLeader`.
  void pinLeader() const { pinWorker(0); }
  void releaseLeader() const {
    if (!cores.empty())
      ::sched_setaffinity(0, sizeof allowed, &allowed);
  }

  void moveLeader() const {
    if (cores.empty() || ::sched_getcpu() == cores[0])
      return;
    pinLeader();
    releaseLeader();
  }

private:
  cpu_set_t allowed{};
  std::vector<int> cores;
};

/// A condition variable for conditions on sequentially consistent atomics. While nobody sleeps,
/// `notify` is a single load. No wakeup is lost, because a waiter increments `sleepers` before its
/// last check of the condition, so either the waiter or the notifier sees the other.
class alignas(64) Signal {
public:
  template <typename Condition>
  void waitUntil(const std::atomic<bool> &spins, const Condition &condition) {
    if (condition() || spinUntil(spins, condition))
      return;
    std::unique_lock lock(mutex);
    ++sleepers;
    changed.wait(lock, condition);
    --sleepers;
  }

  void notify() {
    if (sleepers == 0)
      return;
    std::scoped_lock lock(mutex);
    changed.notify_all();
  }

private:
  template <typename Condition>
  static bool spinUntil(const std::atomic<bool> &spins, const Condition &condition) {
    auto deadline = std::chrono::steady_clock::now() + spinTime;
    while (spins.load(std::memory_order_relaxed) && std::chrono::steady_clock::now() < deadline)
      for (int i = 0; i < 64; ++i, relax())
        if (condition())
          return true;
    return false;
  }

  std::atomic<int> sleepers = 0;
  std::mutex mutex;
  std::condition_variable changed;
};

} // namespace

struct ThreadPool::Workers {
  // `gate` packs the job's serial number, whether workers may still join, and how many have joined.
  static constexpr uint64_t enteredMask = 0xffff, open = 0x10000, serialStep = 0x20000;

  explicit Workers(int threads) : pinning(threads) {}

  ~Workers() {
    stopping = true;
    posted.notify();
  }

  void serve(int thread) {
    pinning.pinWorker(thread);
    uint64_t lastSerial = 0, seen = 0;
    while (true) {
      posted.waitUntil(spins, [&] { return (seen = gate) / serialStep != lastSerial || stopping; });
      if (stopping)
        return;
      // With a compare-and-swap, many workers would make each other fail again and again. The count
      // of a closed gate means nothing, so a late increment does no harm.
      if (seen & open)
        seen = gate++;
      lastSerial = seen / serialStep;
      if (seen & open) {
        perform(thread);
        ++finishedCount;
        finished.notify();
      }
    }
  }

  void perform(int thread) {
    try {
      job.function(job.work, thread);
    } catch (...) {
      if (!failed.exchange(true))
        error = std::current_exception();
    }
  }

  /// Runs a job from the calling thread, and returns the exception that it threw, if any.
  std::exception_ptr runAsLeader(Job next, bool everyThread) {
    // A job for all threads runs long, and the leader could sleep during it and wake on a worker's
    // core, so it stays pinned.
    everyThread ? pinning.pinLeader() : pinning.moveLeader();
    job = next;
    spins.store(maySpin, std::memory_order_relaxed);
    finishedCount.store(0, std::memory_order_relaxed);
    gate = (gate / serialStep + 1) * serialStep | open;
    posted.notify();
    perform(0);
    if (everyThread)
      pinning.releaseLeader();
    uint64_t expected = everyThread ? threads.size() : gate.fetch_and(~open) & enteredMask;
    finished.waitUntil(spins, [&] { return finishedCount == expected; });
    failed.store(false, std::memory_order_relaxed);
    return std::exchange(error, nullptr);
  }

  const CorePinning pinning;
  alignas(64) std::atomic<uint64_t> gate = 0;
  Job job{};
  std::atomic<bool> stopping = false;
  /// `spins` is `maySpin` from the start of a job until `rest`.
  std::atomic<bool> spins = false;
  bool maySpin = false;
  alignas(64) std::atomic<uint64_t> finishedCount = 0;
  alignas(64) std::atomic<bool> busy = false;
  std::atomic<bool> failed = false;
  std::exception_ptr error;
  Signal posted, finished;
  std::vector<std::jthread> threads;
};

ThreadPool::ThreadPool(int threads) : threadCount(threads) {
  if (threads < 0 || threads > maxThreads)
    throw badInput("cannot use {} threads; give --threads from 1 to {}", threads, maxThreads);
  int cores = availableCores();
  if (threads == 0)
    threadCount = std::min(cores, maxThreads);
  workers = std::make_unique<Workers>(threadCount);
  // With more threads than cores, a spinner would take the core of a thread that has work.
  workers->maySpin = threadCount <= cores;
  try {
    for (int thread = 1; thread < threadCount; ++thread)
      workers->threads.emplace_back(&Workers::serve, workers.get(), thread);
  } catch (const std::system_error &error) {
    throw failure("cannot start {} threads: {}; give fewer --threads", threadCount, error.what());
  }
}

ThreadPool::~ThreadPool() = default;

void ThreadPool::rest() { workers->spins.store(false, std::memory_order_relaxed); }

void ThreadPool::dispatch(Job job, bool everyThread) {
  if (workers->busy.exchange(true, std::memory_order_acquire)) {
    if (everyThread)
      throw failure("the thread pool was asked for all its threads while it was busy");
    return job.function(job.work, 0);
  }
  std::exception_ptr error = workers->runAsLeader(job, everyThread);
  workers->busy.store(false, std::memory_order_release);
  if (error)
    std::rethrow_exception(error);
}

} // namespace kiln
