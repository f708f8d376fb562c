// Packs the sequences of jobs into micro-batches and spreads them over the cores.
//
// With enough work, each thread runs its own micro-batches, which needs no barrier and shares no
// cache line. With little work, the thread that read the input runs it at once, parallelizing each
// launch over the pool. Threads read and finish jobs between their own calls, so there is no extra
// thread and no timer.
#pragma once

#include "runtime/engine/Sequence.h"

namespace kiln {

class ThreadPool;
enum class Parallelism;

/// Runs a micro-batch in the working memory of `thread`, and returns each sequence's output.
using BatchRunner =
    std::function<std::vector<std::vector<float>>(const MicroBatch &, int thread, Parallelism)>;

/// Runs and finishes all the jobs of `source`, holding a bounded number at a time. Without
/// `memoryPerThread`, thread 0 makes every call and parallelizes it over the pool.
void scheduleJobs(const JobSource &source, const BatchRunner &run, const BatchLimits &limits,
                  ThreadPool &pool, bool memoryPerThread = true);

} // namespace kiln
