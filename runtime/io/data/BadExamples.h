// Handles a dataset's bad examples: either the first one stops the run, or all are skipped.
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

namespace kiln {

class BadExamples {
public:
  explicit BadExamples(bool skip) : skip(skip) {}

  /// Throws, or with --skip_bad_examples counts the example and warns about the first few.
  void report(std::string_view where, std::string_view reason);

  /// Runs `check`. If it throws, reports the error and returns false.
  bool passes(std::string_view where, const std::function<void()> &check);

  uint64_t count() const { return skipped; }

private:
  bool skip;
  uint64_t skipped = 0;
};

} // namespace kiln
