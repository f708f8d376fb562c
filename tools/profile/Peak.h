// The most arithmetic that this CPU can do.
#pragma once

#include <map>
#include <string>

namespace kiln {

class ThreadPool;

/// Operations a second on all the pool's threads, for each precision that the CPU multiplies
/// natively. Each of the `trials` takes some milliseconds for each.
std::map<std::string, double> measurePeak(ThreadPool &pool, int trials);

} // namespace kiln
