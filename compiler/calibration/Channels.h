// Per-channel statistics of the inputs of the linear ops.
#pragma once

#include "compiler/calibration/Trial.h"

#include <map>

namespace kiln {

/// Linear ops that read one input, and so are decided together.
struct InputProfile {
  std::vector<std::string> modules;
  /// The outlier channels, each with the factor that should move to the weight.
  std::map<size_t, int> smoothing;
  /// The quantization noise relative to the median channel, without and with smoothing.
  double noise = 0, smoothedNoise = 0;
};

/// Runs the sample through an fp32 trial. The profiles are in the model's order.
std::vector<InputProfile> profileInputs(Trial &reference, std::span<const Sequence> sample);

} // namespace kiln
