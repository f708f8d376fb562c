// The --output_dir of a training run, and the checkpoints in it.
#pragma once

#include "runtime/base/Files.h"

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <vector>

namespace kiln {

/// A directory named checkpoint-N is always complete: it is renamed to that after it is written,
/// and renamed away before it is removed.
class OutputDirectory {
public:
  /// Creates the directory, and locks it against other runs for the lifetime of this object.
  explicit OutputDirectory(std::filesystem::path path);

  const std::filesystem::path &path() const { return location; }

  /// Whether it holds nothing but the temporary files of a killed run.
  bool isEmpty() const;

  /// The name of a file that is part of a model or of a run's results, if it holds one.
  std::optional<std::string> findModelOrResult() const;

  /// Marks what an earlier run left: its model, its results, its checkpoints after `step` and, if
  /// `step` is zero, its TensorBoard events. They stay until this run has something to replace
  /// them.
  void markStale(uint64_t step);
  /// Removes the marked files that have not been rewritten since, except for names that `keeps`
  /// accepts.
  void removeStale(const std::function<bool(const std::string &name)> &keeps = nullptr);

  /// Removes the partial output of a run that was killed.
  void removeTemporaryFiles() const;

  uint64_t freeBytes() const;

  /// The steps of its checkpoints, in ascending order.
  std::vector<uint64_t> checkpointSteps() const;
  std::filesystem::path checkpoint(uint64_t step) const { return location / checkpointName(step); }
  static std::string checkpointName(uint64_t step) { return "checkpoint-" + std::to_string(step); }

  /// Calls `fill` with an empty directory, which then becomes the step's checkpoint.
  void writeCheckpoint(uint64_t step,
                       const std::function<void(const std::filesystem::path &)> &fill) const;

  /// Removes the oldest of the checkpoints up to `newest` until `limit` are left, or only `newest`
  /// and `best`. A limit of zero keeps all.
  void pruneCheckpoints(uint64_t limit, uint64_t newest, uint64_t best) const;

private:
  std::vector<std::string> names() const;
  void move(const std::filesystem::path &from, const std::filesystem::path &to) const;

  std::filesystem::path location;
  FileDescriptor descriptor;
  /// The marked paths, each with its modification time when it was marked.
  std::map<std::filesystem::path, std::filesystem::file_time_type> stale;
};

} // namespace kiln
