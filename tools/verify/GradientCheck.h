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

/// Labels the sequences from `seed` and differentiates both programs on them as one batch, with the
/// same dropout. Gives the modules that `tested` trains, in the order of the backward pass.
std::vector<GradientDifference> compareGradients(DeviceMesh &tested, DeviceMesh &reference,
                                                 std::span<const ProbeBatch> batches,
                                                 uint64_t seed);

} // namespace kiln
