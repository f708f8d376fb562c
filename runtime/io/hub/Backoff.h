// Exponential backoff for failed requests, on the same schedule as `huggingface_hub`.
#pragma once

#include "runtime/io/hub/HttpClient.h"

namespace kiln {

/// Tracks the retries of one request.
class Backoff {
public:
  explicit Backoff(const HubOptions &options) : first(options.firstBackoff) {}

  /// Sleeps for the time that `response` asks for, or else for twice the previous delay. Returns
  /// false without sleeping if the retries are used up or the server asks for too long a delay.
  bool wait(const HttpResponse &response);

  /// Restarts the schedule. Call it after an attempt that made progress.
  void reset() { retries = 0; }

private:
  std::chrono::milliseconds first;
  int retries = 0;
};

} // namespace kiln
