// Measures the CPU's peak compute rate.
#pragma once

#include <map>
#include <string>

namespace kiln {

class ThreadPool;

/// Returns operations per second over all the pool's threads, for each precision that the CPU
/// supports natively. Each trial takes a few milliseconds per precision.
std::map<std::string, double> measurePeak(ThreadPool &pool, int trials);

} // namespace kiln
