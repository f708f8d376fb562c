// The values of a program's parameters, from a checkpoint with its adapter merged in.
#pragma once

#include "runtime/io/checkpoint/RandomParameters.h"
#include "runtime/io/model/StoredTensors.h"

namespace kiln {

struct MatchOptions {
  /// Seeds the parameters that are randomly initialized.
  uint64_t seed = 42;
  /// Randomly initializes a parameter whose stored tensor has another shape.
  bool ignoreMismatchedSizes = false;
};

/// A missing head is randomly initialized from the seed. The constructor throws for any other
/// tensor that is missing, has the wrong shape or is unexpected.
class CheckpointParameters : public ParameterSource {
public:
  CheckpointParameters(const pef::ProgramT &program, const ModelDirectory &directory,
                       const MatchOptions &options);

  /// The names of the parameters that were not loaded from the checkpoint.
  const std::vector<std::string> &initializedNames() const { return initialized; }

  bool isStored(const pef::ParameterT &parameter) const { return matches.contains(parameter.name); }

  void read(const pef::ParameterT &parameter, std::span<float> elements, ThreadPool &pool) override;
  const float *borrow(const pef::ParameterT &parameter) override;
  void release(const pef::ParameterT &parameter) override;

private:
  StoredTensors stored;
  RandomParameters random;
  /// Keyed by parameter name. A parameter without an entry is randomly initialized.
  std::map<std::string, StoredTensors::Match> matches;
  std::vector<std::string> initialized;
};

/// The error for a checkpoint that lacks tensors outside the head.
Error lackingTensorsError(std::string_view checkpoint, std::span<const std::string> names,
                          std::string_view family);

/// Warns that these parameters are randomly initialized, unless there are none.
void warnOfInitializedTensors(std::string_view checkpoint, std::span<const std::string> names,
                              uint64_t seed);

/// Formats names as "'a', 'b', 'c', 'd' and 2 more".
std::string listNames(std::span<const std::string> names);

} // namespace kiln
