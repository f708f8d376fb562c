// Each metric family is written as its HELP line, its TYPE line and its samples.
#include "tools/serve/Metrics.h"

#include <fmt/format.h>
#include <unistd.h>

#include <fstream>

namespace kiln {

void Metrics::countResponse(std::string_view route, HttpStatus status) {
  std::scoped_lock lock(mutex);
  ++responses[{route, status}];
}

void Metrics::countWork(uint64_t moreRows, uint64_t moreTokens, double moreSeconds) {
  std::scoped_lock lock(mutex);
  ++timed;
  rows += moreRows;
  tokens += moreTokens;
  seconds += moreSeconds;
  for (size_t i = 0; i < buckets.size(); ++i)
    buckets[i] += moreSeconds <= bucketSeconds[i];
}

static uint64_t residentBytes() {
  uint64_t mappedPages = 0, residentPages = 0;
  std::ifstream("/proc/self/statm") >> mappedPages >> residentPages;
  return residentPages * ::sysconf(_SC_PAGESIZE);
}

std::string Metrics::render(uint64_t queuedRows, uint64_t batches) const {
  std::string text;
  auto declare = [&](const char *name, const char *type, const char *help) {
    text += fmt::format("# HELP {0} {2}\n# TYPE {0} {1}\n", name, type, help);
  };
  auto single = [&](const char *name, const char *type, const char *help, uint64_t value) {
    declare(name, type, help);
    text += fmt::format("{} {}\n", name, value);
  };
  single("process_resident_memory_bytes", "gauge", "Resident memory.", residentBytes());
  single("kiln_queued_rows", "gauge", "Rows that are waiting or running.", queuedRows);
  single("kiln_batches_total", "counter", "Micro-batches that the model has run.", batches);

  std::scoped_lock lock(mutex);
  single("kiln_rows_total", "counter", "Rows that were answered.", rows);
  single("kiln_tokens_total", "counter", "Tokens of those rows.", tokens);
  declare("kiln_responses_total", "counter", "Responses, by route and status.");
  for (const auto &[key, count] : responses)
    text += fmt::format("kiln_responses_total{{route=\"{}\",status=\"{}\"}} {}\n", key.first,
                        static_cast<int>(key.second), count);
  declare("kiln_request_seconds", "histogram", "From a request's last byte to its answer.");
  for (size_t i = 0; i < buckets.size(); ++i)
    text +=
        fmt::format("kiln_request_seconds_bucket{{le=\"{}\"}} {}\n", bucketSeconds[i], buckets[i]);
  return text + fmt::format("kiln_request_seconds_bucket{{le=\"+Inf\"}} {0}\n"
                            "kiln_request_seconds_sum {1}\nkiln_request_seconds_count {0}\n",
                            timed, seconds);
}

} // namespace kiln
