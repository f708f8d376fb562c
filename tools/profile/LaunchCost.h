// The arithmetic and the traffic of a launch, for the rows that one call has.
#pragma once

#include "runtime/pef/Program.h"

namespace kiln {

/// All that the cost of a call depends on.
struct CallShape {
  size_t entry = 0;
  /// Of each row space. In a prediction for a greater token budget they pass the bounds.
  std::vector<int64_t> rows;
  /// The pairs of a query and a key: the sum of the squares of the sequences' lengths.
  int64_t pairs = 0;
  /// Whether all threads share each launch. Otherwise others make calls of their own meanwhile.
  bool usesAllThreads = true;

  auto operator<=>(const CallShape &) const = default;
};

/// Each byte counts once for reading and once for writing, as if caches kept nothing for later.
struct LaunchCost {
  double flops = 0;
  /// What grows with the input.
  double rowBytes = 0;
  /// Weights, and their packed forms.
  double weightBytes = 0;
  /// Gradients and moments.
  double stateBytes = 0;

  double bytes() const { return rowBytes + weightBytes + stateBytes; }
};

/// Throws, with the command that would serve, for a file that does not say what its launches do.
void requireLaunchCosts(const pef::ProgramT &program, std::string_view source);

bool isSkipped(const pef::LaunchT &launch, const CallShape &call);

/// A collective counts as Rows.
pef::WorkKind kindOf(const pef::LaunchT &launch);

/// Of the launch's products, or empty.
std::string precisionOf(const pef::LaunchT &launch);

double bytesInCall(const pef::ProgramT &program, const pef::BufferT &buffer, const CallShape &call);

/// With `operandBytes`, the elements of a product's operands are counted at that size.
LaunchCost costOf(const pef::ProgramT &program, const pef::LaunchT &launch, const CallShape &call,
                  std::optional<double> operandBytes = std::nullopt);

} // namespace kiln
