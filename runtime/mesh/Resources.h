// What the user lets each rank take of its machine.
#pragma once

#include <optional>

namespace kiln {

struct Resources {
  /// Zero divides the cores among the ranks.
  int threads = 0;
  /// The first GPU that a machine's ranks take.
  std::optional<int> gpu;
};

} // namespace kiln
