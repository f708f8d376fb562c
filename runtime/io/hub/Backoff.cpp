// Backoff retries five times, after 1, 2, 4, 8 and 8 seconds unless the server specifies a delay.
#include "runtime/io/hub/Backoff.h"

#include "runtime/base/Error.h"

#include <poll.h>

#include <algorithm>

namespace kiln {

bool Backoff::wait(const HttpResponse &response) {
  constexpr int maxRetries = 5, maxDoublings = 3;
  // The hub's rate limits are counted in windows of five minutes.
  constexpr std::chrono::minutes longestWait{10};
  if (retries == maxRetries || response.retryAfter > longestWait)
    return false;
  std::chrono::milliseconds pause = first * (1 << std::min(retries++, maxDoublings));
  // The server rounds its number of seconds down, so wait slightly longer.
  if (response.retryAfter.count() > 0)
    pause = response.retryAfter + first;
  inform(fmt::format("the hub failed with {}; retry {} of {} in {:g} s", response.describe(),
                     retries, maxRetries, std::chrono::duration<double>(pause).count()));
  // Unlike sleep_for, this returns when a signal is handled.
  if (::poll(nullptr, 0, static_cast<int>(pause.count())) < 0)
    throw Error(ExitStatus::Interrupted, "interrupted");
  return true;
}

} // namespace kiln
