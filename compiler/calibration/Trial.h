// An artifact that is compiled only to be measured.
#pragma once

#include "compiler/options/CompileOptions.h"
#include "runtime/tasks/LoadedModel.h"

namespace kiln {

/// Writes the artifact that the options describe, and prints nothing.
using ArtifactBuilder = std::function<void(const CompileOptions &)>;

/// The rows that a launch is about to multiply.
struct LinearInput {
  /// The linear ops that read them: one, or query, key and value.
  std::vector<std::string> modules;
  size_t channels;
  std::span<const float> elements;
};

class Trial {
public:
  /// The user's model for this machine and one process, with default decisions but for the
  /// precision and the text of a decision file.
  Trial(CompileOptions options, Precision precision, std::string decisions,
        const ArtifactBuilder &build);

  LoadedModel &getModel() { return model; }
  const RunOptions &getRunOptions() const { return runOptions; }
  /// The paths of the linear ops whose precision is int8.
  std::vector<std::string> listInt8Modules() const;

  /// The outputs of "forward", end to end. `observe` sees each fp32 input of a linear op.
  std::vector<float> run(std::span<const Sequence> sequences,
                         const std::function<void(const LinearInput &)> &observe = nullptr);

private:
  std::optional<LinearInput> findInput(const pef::LaunchT &launch);

  RunOptions runOptions;
  Artifact artifact;
  LoadedModel model;
};

} // namespace kiln
