// Measures the CPU's peak compute rate.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>

namespace kiln {

class ThreadPool;

constexpr std::array peakPrecisions{"fp32", "bf16", "int16", "int8"};

/// Returns operations per second over all the pool's threads, if the CPU supports the precision
/// natively. Each trial takes a few milliseconds.
std::optional<double> measurePeak(ThreadPool &pool, int trials, std::string_view precision);

/// Measures every precision that the CPU supports.
std::map<std::string, double> measurePeaks(ThreadPool &pool, int trials);

} // namespace kiln
