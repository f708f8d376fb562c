// Formats the progress line and limits how often it is printed.
#include "runtime/base/Progress.h"

#include "runtime/base/Error.h"

#include <unistd.h>

#include <cmath>
#include <cstdio>

namespace kiln {

static std::string clockTime(double seconds) {
  auto whole = std::llround(seconds);
  if (whole < 3600)
    return fmt::format("{}:{:02}", whole / 60, whole % 60);
  return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

std::string describeProgress(std::string_view unit, uint64_t done, std::optional<uint64_t> total,
                             std::optional<double> fraction, double seconds, uint64_t doneEarlier) {
  std::string text = std::to_string(done);
  if (total) {
    text += fmt::format("/{}", *total);
    fraction = static_cast<double>(done - doneEarlier) / (*total - doneEarlier);
  }
  double rate = (done - doneEarlier) / seconds;
  text += fmt::format(" {}, {:.{}f}/s", unit, rate, rate < 1 ? 3 : rate < 100 ? 1 : 0);
  if (fraction && *fraction > 0 && *fraction <= 1)
    text += fmt::format(", {} left", clockTime(seconds * (1 - *fraction) / *fraction));
  return text;
}

Progress::Progress(std::string unit, std::optional<uint64_t> total, uint64_t doneEarlier)
    : unit(std::move(unit)), total(total), doneEarlier(doneEarlier), done(doneEarlier),
      terminal(::isatty(STDERR_FILENO)), start(Clock::now()),
      nextReport(start + std::chrono::seconds(terminal ? 2 : 10)) {}

Progress::~Progress() {
  if (lineIsOpen)
    std::fputs("\033[K", stderr);
}

void Progress::advance(uint64_t count, std::optional<double> fraction) {
  done += count;
  Clock::time_point now = Clock::now();
  if (now < nextReport)
    return;
  nextReport = now + std::chrono::milliseconds(terminal ? 200 : 30'000);
  std::string text = describeProgress(
      unit, done, total, fraction, std::chrono::duration<double>(now - start).count(), doneEarlier);
  if (!postfix.empty())
    text += ", " + postfix;
  if (!terminal)
    return inform(text);
  // Leave the cursor at the start of the line, so that the next message overwrites it.
  std::fputs(fmt::format("kiln: {}\033[K\r", text).c_str(), stderr);
  lineIsOpen = true;
}

} // namespace kiln
