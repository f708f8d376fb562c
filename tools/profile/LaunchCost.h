// Computes the FLOPs and memory traffic of a kernel launch in a given call.
#pragma once

#include "runtime/pef/Program.h"

namespace kiln {

/// The parameters that determine the cost of one call to an entry point.
struct CallShape {
  size_t entry = 0;
  /// The row count of each row space. These may exceed the compiled bounds when predicting for a
  /// larger token budget.
  std::vector<int64_t> rows;
  /// The number of query-key pairs, which is the sum of the squared sequence lengths.
  int64_t pairs = 0;
  /// Whether each launch runs on all threads. If not, the call runs on one thread while the other
  /// threads run their own calls.
  bool usesAllThreads = true;

  auto operator<=>(const CallShape &) const = default;
};

/// Every byte read or written is counted, as if nothing stayed in cache between launches.
struct LaunchCost {
  double flops = 0;
  /// Traffic that scales with the input, such as activations.
  double rowBytes = 0;
  /// Weights, and their packed forms.
  double weightBytes = 0;
  /// Gradients and optimizer moments.
  double stateBytes = 0;

  double bytes() const { return rowBytes + weightBytes + stateBytes; }
};

/// Throws if the artifact is too old to record the cost of its launches. The error includes the
/// command to recompile it.
void requireLaunchCosts(const pef::ProgramT &program, std::string_view source);

bool isSkipped(const pef::LaunchT &launch, const CallShape &call);

/// A collective counts as Rows.
pef::WorkKind kindOf(const pef::LaunchT &launch);

/// The precision of the launch's matmuls, or an empty string.
std::string precisionOf(const pef::LaunchT &launch);

double bytesInCall(const pef::ProgramT &program, const pef::BufferT &buffer, const CallShape &call);

/// If `operandBytes` is given, matmul operands are counted at that many bytes per element.
LaunchCost costOf(const pef::ProgramT &program, const pef::LaunchT &launch, const CallShape &call,
                  std::optional<double> operandBytes = std::nullopt);

} // namespace kiln
