// What becomes of a data set's bad examples: the first stops the run, or all are dropped.
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

namespace kiln {

class BadExamples {
public:
  explicit BadExamples(bool skip) : skip(skip) {}

  /// Throws, or with --skip_bad_examples counts it and warns of the first few.
  void report(std::string_view where, std::string_view reason);

  /// Whether `check` passes. What it throws is reported.
  bool passes(std::string_view where, const std::function<void()> &check);

  uint64_t count() const { return skipped; }

private:
  bool skip;
  uint64_t skipped = 0;
};

} // namespace kiln
