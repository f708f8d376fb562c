// The persistent threads on which all parallel work runs.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <memory>

namespace kiln {

/// A pool of `size()` threads, of which the caller is thread 0. Each method blocks until the work
/// is done, allocates nothing, and rethrows the first exception that the work threw.
class ThreadPool {
public:
  static constexpr int maxThreads = 4096;

  /// Zero threads means availableCores().
  explicit ThreadPool(int threads = 0);
  ~ThreadPool();

  int size() const { return threadCount; }

  /// Calls `work(thread)` once on every thread, all at the same time. The pool must be idle.
  template <typename Work>
  void runOnAll(const Work &work) {
    dispatch(jobOf(work), /*everyThread=*/true);
  }

  /// Calls `work(thread)` on the caller and on each worker that joins before the caller is done, so
  /// a sleeping or descheduled thread delays nobody. `work` must claim its own tasks. If the pool
  /// is busy, the caller works alone as thread 0.
  template <typename Work>
  void runOnAvailable(const Work &work) {
    dispatch(jobOf(work), /*everyThread=*/false);
  }

  /// A parallel for loop: calls `work(begin, end)` on ranges of [0, count), split at multiples of
  /// `grain`.
  template <typename Work>
  void forRanges(size_t count, size_t grain, const Work &work) {
    std::atomic<size_t> next = 0;
    auto claimRanges = [&](int) {
      for (size_t begin = 0; (begin = next.fetch_add(grain)) < count;)
        work(begin, std::min(begin + grain, count));
    };
    count > grain ? runOnAvailable(claimRanges) : claimRanges(0);
  }

  /// Lets the idle workers sleep at once, as the next job is far off and others need the cores.
  void rest();

private:
  struct Job {
    void (*function)(const void *work, int thread);
    const void *work;
  };
  struct Workers;

  template <typename Work>
  static Job jobOf(const Work &work) {
    return {[](const void *self, int thread) { (*static_cast<const Work *>(self))(thread); },
            &work};
  }

  void dispatch(Job job, bool everyThread);

  int threadCount;
  std::unique_ptr<Workers> workers;
};

} // namespace kiln
