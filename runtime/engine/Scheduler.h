// Packs the sequences of jobs into micro-batches and spreads them over the cores.
//
// With enough work, each thread runs its own micro-batches, which needs no barrier and shares no
// cache line. With little work, the thread that read the input runs it at once, parallelizing each
// launch over the pool. Threads read, prepare and finish jobs between their own calls, so there is
// no extra thread and no timer.
//
// An urgent job does not wait for a call to end. A thread suspends its call between two launches,
// and runs the job in a spare arena.
#pragma once

#include "runtime/engine/Sequence.h"

namespace kiln {

class ThreadPool;
enum class Parallelism;

/// Runs a micro-batch in the working memory `arena`, and returns each sequence's output. It calls
/// `afterLaunch`, if that is set, on the same thread.
using BatchRunner = std::function<std::vector<std::vector<float>>(
    const MicroBatch &, size_t arena, Parallelism, const std::function<void()> &afterLaunch)>;

/// The working memories that calls may use.
struct Arenas {
  /// Thread i has arena i. Otherwise thread 0 makes every call and parallelizes it over the pool.
  bool arePerThread = true;
  /// As many again follow those. Otherwise an urgent job waits for the end of a call.
  bool haveSpares = false;
};

/// Runs and finishes all the jobs of `source`, holding a bounded number at a time, and the urgent
/// jobs that turn up meanwhile.
void scheduleJobs(const JobSource &source, const BatchRunner &run, const BatchLimits &limits,
                  ThreadPool &pool, Arenas arenas = {}, const UrgentJobs &urgent = {});

} // namespace kiln
