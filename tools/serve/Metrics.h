// The server's metrics, in the Prometheus text format.
#pragma once

#include "tools/serve/HttpServer.h"
#include "tools/serve/Quota.h"

#include <array>
#include <map>

namespace kiln {

/// What a model did for one request.
struct Work {
  uint64_t rows = 0, tokens = 0, truncatedRows = 0;
  /// From the request's last byte to the start of its first row, and to its response.
  double queueSeconds = 0, totalSeconds = 0;
};

/// Thread-safe.
class Metrics {
public:
  /// `route` is one of a few constants, never a client's text.
  void countResponse(std::string_view route, HttpStatus status);
  void countCancelled();
  void countWork(const Work &work);

  std::string render(const Load &queued, uint64_t batches) const;

private:
  struct Histogram {
    static constexpr std::array bounds{0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1,
                                       0.25,  0.5,    1.0,   2.5,  5.0,   10.0, 30.0};
    /// The number of samples of at most each bound.
    std::array<uint64_t, bounds.size()> buckets{};
    uint64_t count = 0;
    double sum = 0;

    void add(double seconds);
    std::string render(std::string_view name) const;
  };

  mutable std::mutex mutex;
  std::map<std::pair<std::string_view, HttpStatus>, uint64_t> responses;
  Histogram queueTimes, totalTimes;
  uint64_t rows = 0, tokens = 0, truncatedRows = 0, cancelled = 0;
};

} // namespace kiln
