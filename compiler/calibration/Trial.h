// An artifact that is compiled only to be measured.
#pragma once

#include "compiler/decisions/Decisions.h"
#include "runtime/tasks/TaskModel.h"

namespace kiln {

/// Compiles the model for this machine and a single process, and returns the artifact's path. All
/// decisions are the defaults, except for the precision and the given text of a decision file.
using TrialBuilder = std::function<std::filesystem::path(Precision, std::string decisions)>;

/// The rows that a launch is about to multiply.
struct LinearInput {
  /// The linear ops that read them: one, or query, key and value.
  std::vector<std::string> modules;
  size_t channels;
  std::span<const float> elements;
};

class Trial {
public:
  /// Loads the artifact and deletes its file. `format` says how to read a file of samples.
  Trial(const std::filesystem::path &path, const DataOptions &format);

  TaskModel &getModel() { return model; }
  const RunOptions &getRunOptions() const { return runOptions; }
  /// The paths of the linear ops whose precision is int8.
  std::vector<std::string> listInt8Modules() const;

  /// Returns the outputs of "forward" for all sequences, concatenated. `observe` sees each fp32
  /// input of a linear op.
  std::vector<float> run(std::span<const Sequence> sequences,
                         const std::function<void(const LinearInput &)> &observe = nullptr);

private:
  std::optional<LinearInput> findInput(const pef::LaunchT &launch);

  RunOptions runOptions;
  Artifact artifact;
  TaskModel model;
};

} // namespace kiln
