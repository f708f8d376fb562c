// Compares two loaded programs of one model, for `kiln verify` and `kiln tune`.
#pragma once

#include "tools/verify/ModuleTrace.h"

#include <optional>

namespace kiln {

struct OutputDifference {
  std::string name;
  /// The launches that lead up to the output.
  size_t launches = 0;
  double error = 0;
};

/// The outputs that both programs write, in the order in which `tested` writes them.
std::vector<OutputDifference> compareOutputs(DeviceMesh &tested, DeviceMesh &reference,
                                             std::span<const ProbeBatch> batches);

/// The relative error that rounding explains after `launches` launches.
double roundingTolerance(const pef::ProgramT &program, size_t launches);
double gradientTolerance(const pef::ProgramT &program);

std::string describeError(double error, double tolerance);

/// Describes the first output or gradient in which `tested` differs by more than rounding explains.
/// The gradients of both programs must be zero, and are zero again afterwards.
std::optional<std::string> findMismatch(DeviceMesh &tested, DeviceMesh &reference, uint64_t seed);

} // namespace kiln
