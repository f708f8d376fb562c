// Compares the outputs and gradients of two builds of one model, module by module, for `kiln
// verify` and `kiln tune`.
#pragma once

#include "tools/verify/ModuleTrace.h"

#include <optional>

namespace kiln {

struct GradientDifference {
  /// The path of the module that owns the parameters.
  std::string module;
  /// Infinite if a value is not finite.
  double error;
};

/// Generates random labels from `seed`, and runs the backward pass of both programs on all
/// sequences as one batch, with the same dropout masks. Returns the modules that `tested` trains,
/// in backward order.
std::vector<GradientDifference> compareGradients(DeviceMesh &tested, DeviceMesh &reference,
                                                 std::span<const ProbeBatch> batches,
                                                 uint64_t seed);

struct OutputDifference {
  std::string name;
  /// The number of launches up to and including the one that writes the output.
  size_t launches = 0;
  double error = 0;
};

/// Compares the outputs that both programs write, in the order in which `tested` writes them.
std::vector<OutputDifference> compareOutputs(DeviceMesh &tested, DeviceMesh &reference,
                                             std::span<const ProbeBatch> batches);

/// The largest relative error that rounding can explain after `launches` launches.
double roundingTolerance(const pef::ProgramT &program, size_t launches);
double gradientTolerance(const pef::ProgramT &program);

std::string describeError(double error, double tolerance);

/// Describes the first output or gradient whose error exceeds the rounding tolerance, if any. The
/// gradients of both programs must be zero on entry, and are zero again on return.
std::optional<std::string> findMismatch(DeviceMesh &tested, DeviceMesh &reference, uint64_t seed);

} // namespace kiln
