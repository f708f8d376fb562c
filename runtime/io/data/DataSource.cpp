// Computes and describes the selected slice of a file, and reports its bad examples.
#include "runtime/io/data/DataSource.h"

#include "runtime/base/Error.h"

#include <cmath>

namespace kiln {

std::string DataSource::describe() const {
  if (isWholeFile())
    return fmt::format("'{}'", file.string());
  const char *part = isShuffled ? "a random" : fromPercent == 0 ? "the first" : "the last";
  return fmt::format("{} {}% of '{}'", part, toPercent - fromPercent, file.string());
}

size_t DataSource::rowAt(uint32_t percent, size_t rows) {
  return static_cast<size_t>(std::nearbyint(static_cast<double>(percent * rows) / 100));
}

void DataSource::requireExamples(size_t count, size_t total) const {
  if (count == 0 && total > 0 && !isWholeFile())
    throw badInput("{}% of the {} examples of '{}' rounds to none; give --validation_file, or "
                   "another --validation_split_percentage",
                   toPercent - fromPercent, total, file.string());
  if (count == 0)
    throw badInput("{} holds no usable example", describe());
}

void BadExamples::report(std::string_view where, std::string_view reason) {
  if (!skip)
    throw badInput("{}: {}; fix the example, or drop it with --skip_bad_examples", where, reason);
  constexpr uint64_t maxWarnings = 10;
  if (++skipped <= maxWarnings)
    warn(fmt::format("{}: {}; skipped", where, reason));
}

bool BadExamples::passes(std::string_view where, const std::function<void()> &check) {
  try {
    check();
    return true;
  } catch (const Error &error) {
    report(where, error.what());
    return false;
  }
}

} // namespace kiln
