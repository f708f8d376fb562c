// Words the messages on bad examples.
#include "runtime/io/data/BadExamples.h"

#include "runtime/base/Error.h"

namespace kiln {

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
