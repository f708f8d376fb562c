// The values of a program's parameters, from a checkpoint with its adapter merged in.
#pragma once

#include "runtime/io/checkpoint/RandomParameters.h"
#include "runtime/io/model/StoredTensors.h"

namespace kiln {

struct MatchOptions {
  /// For the parameters that are drawn afresh.
  uint64_t seed = 42;
  /// Draws a parameter afresh when its tensor has another shape.
  bool ignoreMismatchedSizes = false;
};

/// A missing head is drawn from the seed. Any other missing, misshapen or unexplained tensor is an
/// error, which the constructor throws.
class CheckpointParameters : public ParameterSource {
public:
  CheckpointParameters(const pef::ProgramT &program, const ModelDirectory &directory,
                       const MatchOptions &options);

  /// The names of the parameters that the checkpoint does not give.
  const std::vector<std::string> &initializedNames() const { return drawn; }

  void read(const pef::ParameterT &parameter, std::span<float> elements, ThreadPool &pool) override;
  const float *borrow(const pef::ParameterT &parameter) override;
  void release(const pef::ParameterT &parameter) override;

private:
  StoredTensors stored;
  RandomParameters fresh;
  /// By parameter name. A parameter that is not here is drawn afresh.
  std::map<std::string, StoredTensors::Match> matches;
  std::vector<std::string> drawn;
};

/// "'a', 'b', 'c', 'd' and 2 more".
std::string listNames(std::span<const std::string> names);

} // namespace kiln
