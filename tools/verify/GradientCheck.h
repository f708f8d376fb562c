// Compares the gradients of two builds of one model, module by module.
#pragma once

#include "tools/verify/ModuleTrace.h"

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

} // namespace kiln
