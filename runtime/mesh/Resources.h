// What the user lets each rank take of its machine.
#pragma once

#include <optional>

namespace kiln {

struct Resources {
  /// Zero divides the cores among the ranks.
  int threads = 0;
  /// The index of the first GPU that a machine's ranks use.
  std::optional<int> gpu;
};

} // namespace kiln
