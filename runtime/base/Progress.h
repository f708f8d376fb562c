// Reports the rate and the estimated remaining time of a long job on standard error.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace kiln {

/// Prints nothing for the first few seconds. After that it redraws one line on a terminal, or
/// appends a line periodically to a log. Not thread-safe.
class Progress {
public:
  /// `unit` is a plural noun, such as "questions". `doneEarlier` is work from a resumed run, which
  /// counts towards the total but not the rate.
  explicit Progress(std::string unit, std::optional<uint64_t> total = std::nullopt,
                    uint64_t doneEarlier = 0);
  Progress(const Progress &) = delete;
  Progress &operator=(const Progress &) = delete;
  ~Progress();

  /// Records finished work. Without a total, the remaining time is estimated from `fraction`.
  void advance(uint64_t count = 1, std::optional<double> fraction = std::nullopt);

  /// Sets a suffix, such as the current loss, for the following lines.
  void annotate(std::string text) { postfix = std::move(text); }

private:
  using Clock = std::chrono::steady_clock;

  std::string unit, postfix;
  std::optional<uint64_t> total;
  uint64_t doneEarlier, done;
  bool terminal, lineIsOpen = false;
  Clock::time_point start, nextReport;
};

/// "120/500 questions, 9.6/s, 0:40 left".
std::string describeProgress(std::string_view unit, uint64_t done, std::optional<uint64_t> total,
                             std::optional<double> fraction, double seconds,
                             uint64_t doneEarlier = 0);

} // namespace kiln
