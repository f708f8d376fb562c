// Tells the user on standard error how fast a long job goes and when it will end.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace kiln {

/// Silent for the first seconds. Then a terminal gets one line that is rewritten, and a log gets a
/// new line now and then. For one thread at a time.
class Progress {
public:
  /// `unit` is a plural, such as "questions". `doneEarlier` counts towards the total, not the rate.
  explicit Progress(std::string unit, std::optional<uint64_t> total = std::nullopt,
                    uint64_t doneEarlier = 0);
  Progress(const Progress &) = delete;
  Progress &operator=(const Progress &) = delete;
  ~Progress();

  /// Counts work that is done. Without a total, the time left comes from `fraction` of the whole.
  void advance(uint64_t count = 1, std::optional<double> fraction = std::nullopt);

  /// Adds a remark, such as the loss, to the lines to come.
  void annotate(std::string text) { remark = std::move(text); }

private:
  using Clock = std::chrono::steady_clock;

  std::string unit, remark;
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
