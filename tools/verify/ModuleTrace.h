// Runs a model on synthetic inputs, and captures each module's output as it is written.
#pragma once

#include "runtime/engine/Sequence.h"
#include "runtime/mesh/DeviceMesh.h"

namespace kiln {

/// The sequences of one call.
using ProbeBatch = std::vector<Sequence>;

/// Generates random sequences from `seed`, with lengths from one token to the lower limit, in
/// batches that fit both programs.
std::vector<ProbeBatch> probeBatches(const pef::ProgramT &first, const pef::ProgramT &second,
                                     uint64_t seed);

struct ModuleOutput {
  /// "<module path>:<op kind>", or the name of an output port.
  std::string name;
  /// The shape of one row.
  std::vector<int64_t> shape;
  /// The number of launches that had run when the output was captured.
  size_t launches;
  /// For each sequence, its rows without padding.
  std::vector<std::vector<float>> sequences;
};

/// Calls Forward, and passes each named f32 or bf16 buffer to `visit` after the launch that
/// writes it. It then passes the output ports of Forward and of Predict.
void traceForward(DeviceMesh &mesh, const ProbeBatch &batch,
                  const std::function<void(ModuleOutput)> &visit);

} // namespace kiln
