// Runs a text model on synthetic sequences and shows each module's output as it is written.
#pragma once

#include "runtime/engine/Sequence.h"
#include "runtime/mesh/DeviceMesh.h"

namespace kiln {

/// The sequences of one call.
using ProbeBatch = std::vector<Sequence>;

/// Seeded sequences, from one token to the model's limit, in calls that fit both programs.
std::vector<ProbeBatch> probeBatches(const pef::ProgramT &first, const pef::ProgramT &second,
                                     uint64_t seed);

struct ModuleOutput {
  /// "<module path>:<op kind>", or the name of an output port.
  std::string name;
  /// Of one row.
  std::vector<int64_t> shape;
  /// How many launches have run.
  size_t launches;
  /// For each sequence, its rows without padding.
  std::vector<std::vector<float>> sequences;
};

/// Calls "forward" and gives `visit` each named f32 or bf16 buffer after the launch that writes it,
/// and then the output ports, and those of "predict".
void traceForward(DeviceMesh &mesh, const ProbeBatch &batch,
                  const std::function<void(ModuleOutput)> &visit);

} // namespace kiln
