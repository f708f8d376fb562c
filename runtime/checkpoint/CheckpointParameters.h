// Matches a program's parameters to the tensors of a checkpoint.
#pragma once

#include "runtime/checkpoint/Checkpoint.h"
#include "runtime/checkpoint/FreshParameters.h"

namespace kiln {

struct MatchOptions {
  /// For the parameters that are drawn afresh.
  uint64_t seed = 42;
  /// Draws a parameter afresh, with a warning, when its tensor has another shape.
  bool ignoreMismatchedSizes = false;
};

/// Accepts old names, a model prefix present or absent, aliases and extra tensors. A missing head
/// is drawn from the seed with a warning. Any other missing or misshapen tensor is an error, which
/// the constructor throws.
class CheckpointParameters : public ParameterSource {
public:
  CheckpointParameters(const pef::ProgramT &program, const ModelFolder &folder,
                       const MatchOptions &options);

  void read(const pef::ParameterT &parameter, std::span<float> elements, ThreadPool &pool) override;
  const float *borrow(const pef::ParameterT &parameter) override;
  void release(const pef::ParameterT &parameter) override;

private:
  Checkpoint checkpoint;
  /// A parameter called "2_Dense/linear.weight" is a tensor of the checkpoint in that folder.
  std::map<std::string, Checkpoint> subfolders;
  FreshParameters fresh;
  /// By parameter name. A parameter that is not here is drawn afresh.
  std::map<std::string, Checkpoint::Entry> matches;
};

} // namespace kiln
