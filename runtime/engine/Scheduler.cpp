// The queue of sequences, and the two ways of draining it.
#include "runtime/engine/Scheduler.h"

#include "runtime/device/Stream.h"

#include <condition_variable>
#include <deque>
#include <mutex>

namespace kiln {
namespace {

class Scheduler {
public:
  Scheduler(const JobSource &source, const BatchRunner &runner, const BatchLimits &limits,
            ThreadPool &pool, Arenas arenas, const UrgentJobs &urgent)
      : source(source), urgent(urgent), runner(runner), limits(limits), pool(pool),
        threads(arenas.arePerThread ? pool.size() : 1), hasSpareArenas(arenas.haveSpares) {}

  void run() {
    Lock lock(mutex);
    while (!queue.empty() || admit(lock, source(/*wait=*/true))) {
      // Once all threads have work, they share the rest of the reading.
      while (!hasWorkForAllThreads() && readNext(lock)) {
      }
      isRoundOver = false;
      if (hasWorkForAllThreads()) {
        lock.unlock();
        pool.runOnAll([this](int thread) { runIndependently(thread); });
        lock.lock();
      } else if (!queue.empty()) {
        runClaim(lock, claim(limits.fullCallRows()), 0, Parallelism::Pool);
      }
    }
  }

private:
  using Lock = std::unique_lock<std::mutex>;

  struct PendingJob {
    Job job;
    std::vector<std::vector<float>> outputs;
    /// Its sequences that have not run.
    size_t unanswered = 0;
    bool canFinish = false;
  };

  struct Slot {
    PendingJob *owner;
    size_t index;

    const Sequence &sequence() const { return owner->job.sequences[index]; }
  };

  struct Claim {
    MicroBatch batch;
    std::vector<Slot> slots;
  };

  /// Independent threads finish up to one sequence apart, while parallelizing each launch costs
  /// about an eighth of the time. So independent threads win from about four sequences per thread.
  bool hasWorkForAllThreads() const {
    return threads > 1 && hasIndependentWork() &&
           (queue.size() >= 4 * threads || queuedTokens >= threads * limits.fullCallRows());
  }

  /// A sequence that is longer than a full call is left to the whole pool. Its launches are large
  /// enough to divide well, and only one thread's memory has to hold it.
  bool hasIndependentWork() const {
    return !queue.empty() && queue.front().sequence().ids.size() <= limits.fullCallRows();
  }

  /// Does work that others need not wait for. Meanwhile the round cannot end.
  template <typename Work>
  void runUnlocked(Lock &lock, const Work &work) {
    ++busyThreads;
    lock.unlock();
    work();
    lock.lock();
    --busyThreads;
  }

  bool admit(Lock &lock, std::optional<Job> job) {
    if (!job) {
      wasStarved = true;
      return false;
    }
    isStreaming |= wasStarved;
    PendingJob &added = jobs.emplace_back(PendingJob{std::move(*job)});
    if (added.job.prepare)
      runUnlocked(lock, [&] { added.job.sequences = added.job.prepare(); });
    added.unanswered = added.job.sequences.size();
    added.outputs.resize(added.unanswered);
    for (size_t index = 0; index < added.unanswered; ++index) {
      queue.push_back({&added, index});
      queuedTokens += queue.back().sequence().ids.size();
    }
    if (added.unanswered == 0)
      finishJobs(lock, {&added});
    return true;
  }

  /// Admits a job if one is ready, unless a full micro-batch is queued for each thread. The limit
  /// on jobs stops empty jobs, or jobs behind a slow thread, from piling up.
  bool readNext(Lock &lock) {
    size_t maxSequences = threads * limits.sequences;
    return !failed && queuedTokens < threads * limits.fullCallRows() &&
           queue.size() < maxSequences && jobs.size() < 4 * maxSequences + 1024 &&
           admit(lock, source(/*wait=*/false));
  }

  /// The number of tokens that an independent thread takes. That is a full call until the input
  /// runs low. Near its end, calls shrink to single sequences, so all threads finish together.
  /// Streaming input has no such end, and often arrives in response to answers, so one part stays
  /// queued to cover that delay.
  size_t tokensPerThread() const {
    // A smaller call is bound by the time to load the weights.
    constexpr size_t minTokens = 96;
    return isStreaming ? std::max(queuedTokens / (threads + 1), minTokens) : queuedTokens / threads;
  }

  /// Takes the next sequences: at least one, and about `tokens` if a call holds that many.
  Claim claim(size_t tokens) {
    Claim taken;
    do {
      taken.batch.add(queue.front().sequence());
      taken.slots.push_back(queue.front());
      queue.pop_front();
    } while (!queue.empty() && taken.batch.hasRoomFor(queue.front().sequence(), limits) &&
             taken.batch.tokens + queue.front().sequence().ids.size() / 2 < tokens);
    queuedTokens -= taken.batch.tokens;
    return taken;
  }

  void runClaim(Lock &lock, const Claim &taken, size_t thread, Parallelism parallelism) {
    std::vector<std::vector<float>> outputs;
    runUnlocked(lock, [&] {
      changed.notify_all();
      outputs = call(taken.batch, thread, parallelism);
    });
    std::vector<PendingJob *> answered;
    for (size_t i = 0; i < outputs.size(); ++i) {
      auto [owner, index] = taken.slots[i];
      owner->outputs[index] = std::move(outputs[i]);
      if (--owner->unanswered == 0)
        answered.push_back(owner);
    }
    finishJobs(lock, answered);
  }

  /// Digests these jobs, and finishes all whose turn has come.
  void finishJobs(Lock &lock, const std::vector<PendingJob *> &answered) {
    if (std::ranges::any_of(answered, [](PendingJob *one) { return one->job.digest != nullptr; }))
      runUnlocked(lock, [&] {
        for (PendingJob *one : answered)
          if (one->job.digest)
            one->job.digest(one->outputs);
      });
    for (PendingJob *one : answered)
      one->canFinish = true;
    for (; !failed && !jobs.empty() && jobs.front().canFinish; jobs.pop_front())
      jobs.front().job.finish(jobs.front().outputs);
  }

  /// The caller must not hold the mutex.
  std::vector<std::vector<float>> call(const MicroBatch &batch, size_t thread,
                                       Parallelism parallelism) {
    if (urgent.next && hasSpareArenas)
      return runner(batch, thread, parallelism, [&] { runUrgent(threads + thread, parallelism); });
    if (urgent.next)
      runUrgent(thread, parallelism);
    return runner(batch, thread, parallelism, nullptr);
  }

  /// Takes only a few jobs, so that a flood of them slows the others without stopping them.
  void runUrgent(size_t arena, Parallelism parallelism) {
    constexpr size_t maxTokens = 256;
    if (!urgent.mayHaveOne())
      return;
    std::deque<Job> taken;
    std::vector<MicroBatch> batches;
    Lock lock(mutex);
    for (size_t tokens = 0; !failed && tokens + taken.size() < maxTokens;) {
      std::optional<Job> job = urgent.next();
      if (!job)
        break;
      for (const Sequence &sequence : taken.emplace_back(std::move(*job)).sequences) {
        if (batches.empty() || !batches.back().hasRoomFor(sequence, limits))
          batches.emplace_back();
        batches.back().add(sequence);
        tokens += sequence.ids.size();
      }
    }
    lock.unlock();
    // What has arrived may be an ordinary job, which an idle thread can take.
    changed.notify_one();
    std::vector<std::vector<float>> outputs;
    for (const MicroBatch &batch : batches)
      std::ranges::move(runner(batch, arena, parallelism, nullptr), std::back_inserter(outputs));
    lock.lock();
    for (size_t first = 0; !failed && !taken.empty(); taken.pop_front()) {
      taken.front().finish(std::span(outputs).subspan(first, taken.front().sequences.size()));
      first += taken.front().sequences.size();
    }
  }

  /// Returns when no thread has work. Until then an idle thread sleeps, as more input may arrive.
  void runIndependently(int thread) {
    Lock lock(mutex);
    try {
      while (!failed && !isRoundOver) {
        while (readNext(lock)) {
        }
        isRoundOver = !hasIndependentWork() && busyThreads == 0;
        if (failed || isRoundOver)
          break;
        if (!hasIndependentWork()) {
          changed.wait(lock);
          continue;
        }
        runClaim(lock, claim(tokensPerThread()), thread, Parallelism::CallingThread);
      }
    } catch (...) {
      if (!lock)
        lock.lock();
      failed = true;
      changed.notify_all();
      throw;
    }
    changed.notify_all();
  }

  const JobSource &source;
  const UrgentJobs &urgent;
  const BatchRunner &runner;
  const BatchLimits &limits;
  ThreadPool &pool;
  /// The number of threads that can run independently.
  const size_t threads;
  const bool hasSpareArenas;

  /// Guards the members below, and the source.
  std::mutex mutex;
  std::condition_variable changed;
  /// In input order. A deque never moves its elements, which Slot relies on.
  std::deque<PendingJob> jobs;
  std::deque<Slot> queue;
  size_t queuedTokens = 0, busyThreads = 0;
  /// Input counts as streaming once a job arrives after the source had none ready.
  bool wasStarved = false, isStreaming = false;
  /// Once one independent thread has returned, all do. Otherwise the rest would take any new input
  /// without it.
  bool isRoundOver = false;
  bool failed = false;
};

} // namespace

void scheduleJobs(const JobSource &source, const BatchRunner &run, const BatchLimits &limits,
                  ThreadPool &pool, Arenas arenas, const UrgentJobs &urgent) {
  Scheduler(source, run, limits, pool, arenas, urgent).run();
}

} // namespace kiln
