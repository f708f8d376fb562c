// When to repeat a request that failed, on the schedule of `huggingface_hub`.
#pragma once

#include "runtime/io/hub/HttpClient.h"

namespace kiln {

/// The waits between the attempts at one request.
class Backoff {
public:
  explicit Backoff(const HubOptions &options) : first(options.firstBackoff) {}

  /// Waits for as long as `response` asks, or else twice as long as the last time. Returns false
  /// at once if the retries are used up, or the server asks for too long a wait.
  bool wait(const HttpResponse &response);

  /// Starts the schedule again, after an attempt that made progress.
  void reset() { retries = 0; }

private:
  std::chrono::milliseconds first;
  int retries = 0;
};

} // namespace kiln
