// Each metric family is written as its HELP line, its TYPE line and its samples.
#include "tools/serve/Metrics.h"

#include <fmt/format.h>
#include <unistd.h>

#include <fstream>

namespace kiln {

void Metrics::Histogram::add(double seconds) {
  ++count;
  sum += seconds;
  for (size_t i = 0; i < buckets.size(); ++i)
    buckets[i] += seconds <= bounds[i];
}

std::string Metrics::Histogram::render(std::string_view name) const {
  std::string text;
  for (size_t i = 0; i < buckets.size(); ++i)
    text += fmt::format("{}_bucket{{le=\"{}\"}} {}\n", name, bounds[i], buckets[i]);
  return text + fmt::format("{0}_bucket{{le=\"+Inf\"}} {1}\n{0}_sum {2}\n{0}_count {1}\n", name,
                            count, sum);
}

void Metrics::countResponse(std::string_view route, HttpStatus status) {
  std::scoped_lock lock(mutex);
  ++responses[{route, status}];
}

void Metrics::countCancelled() {
  std::scoped_lock lock(mutex);
  ++cancelled;
}

void Metrics::countWork(const Work &work) {
  std::scoped_lock lock(mutex);
  rows += work.rows;
  tokens += work.tokens;
  truncatedRows += work.truncatedRows;
  queueTimes.add(work.queueSeconds);
  totalTimes.add(work.totalSeconds);
}

static uint64_t residentBytes() {
  uint64_t mappedPages = 0, residentPages = 0;
  std::ifstream("/proc/self/statm") >> mappedPages >> residentPages;
  return residentPages * ::sysconf(_SC_PAGESIZE);
}

std::string Metrics::render(const Load &queued, uint64_t batches) const {
  std::string text;
  auto declare = [&](const char *name, const char *type, const char *help) {
    text += fmt::format("# HELP {0} {2}\n# TYPE {0} {1}\n", name, type, help);
  };
  auto single = [&](const char *name, const char *type, const char *help, uint64_t value) {
    declare(name, type, help);
    text += fmt::format("{} {}\n", name, value);
  };
  auto histogram = [&](const char *name, const char *help, const Histogram &samples) {
    declare(name, "histogram", help);
    text += samples.render(name);
  };
  single("process_resident_memory_bytes", "gauge", "Resident memory.", residentBytes());
  single("kiln_queued_rows", "gauge", "Rows that are waiting or running.", queued.rows);
  single("kiln_queued_tokens", "gauge", "The estimated tokens of those rows.", queued.tokens);
  single("kiln_queued_bytes", "gauge", "Memory reserved for bodies and answers.", queued.bytes);
  single("kiln_batches_total", "counter", "Micro-batches that the models have run.", batches);

  std::scoped_lock lock(mutex);
  single("kiln_rows_total", "counter", "Rows that were answered.", rows);
  single("kiln_tokens_total", "counter", "Tokens of those rows.", tokens);
  single("kiln_truncated_rows_total", "counter", "Rows whose text was cut.", truncatedRows);
  single("kiln_cancelled_requests_total", "counter", "Requests whose client left.", cancelled);
  declare("kiln_responses_total", "counter", "Responses, by route and status.");
  for (const auto &[key, count] : responses)
    text += fmt::format("kiln_responses_total{{route=\"{}\",status=\"{}\"}} {}\n", key.first,
                        static_cast<int>(key.second), count);
  histogram("kiln_queue_seconds", "From a request's last byte to its first row's start.",
            queueTimes);
  histogram("kiln_request_seconds", "From a request's last byte to its answer.", totalTimes);
  return text;
}

} // namespace kiln
