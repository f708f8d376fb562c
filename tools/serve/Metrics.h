// The server's metrics, in the Prometheus text format.
#pragma once

#include "tools/serve/HttpServer.h"

#include <array>
#include <cstdint>
#include <map>
#include <mutex>

namespace kiln {

/// Thread-safe.
class Metrics {
public:
  /// `route` is one of a few constants, never a client's text.
  void countResponse(std::string_view route, HttpStatus status);

  /// Records a request that the model has answered.
  void countWork(uint64_t rows, uint64_t tokens, double seconds);

  std::string render(uint64_t queuedRows, uint64_t batches) const;

private:
  static constexpr std::array bucketSeconds{0.005, 0.01, 0.025, 0.05, 0.1,  0.25,
                                            0.5,   1.0,  2.5,   5.0,  10.0, 30.0};

  mutable std::mutex mutex;
  std::map<std::pair<std::string_view, HttpStatus>, uint64_t> responses;
  /// Cumulative histogram: the number of requests that took at most each bucket's time.
  std::array<uint64_t, bucketSeconds.size()> buckets{};
  uint64_t timed = 0, rows = 0, tokens = 0;
  double seconds = 0;
};

} // namespace kiln
