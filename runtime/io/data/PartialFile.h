// A resumable output file. It is written as F.partial, and renamed to F when it is complete.
//
// F.partial.job identifies the job that wrote it. Its first line has the hashes of the artifact,
// the flags and the input. A pipe cannot be hashed in advance, so the hash of each processed row
// follows.
#pragma once

#include "runtime/base/Files.h"

#include <array>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <string_view>

namespace kiln {

/// The hashes that identify a job. Each key describes a mismatch in errors, such as "another
/// artifact".
using JobIdentity = std::map<std::string, uint64_t>;

struct OutputRequest {
  /// Empty or "-" for standard output.
  std::filesystem::path path;
  bool resume = false;
  /// Called only for a regular file.
  std::function<JobIdentity()> identify = [] { return JobIdentity(); };
};

/// The paths of F.partial and F.partial.job, next to the file that `path` resolves to.
std::array<std::filesystem::path, 2> partialPathsOf(const std::filesystem::path &path);

class PartialFile {
public:
  struct Kept {
    uint64_t rows = 0, bytes = 0;
  };
  /// Given the output of an earlier run, returns how much to keep: its complete rows, up to
  /// `maxRows`.
  using Keep = std::function<Kept(std::string_view earlier, uint64_t maxRows)>;

  /// Locks the file against other runs. Without `resume` it starts empty.
  PartialFile(const OutputRequest &request, const Keep &keep);
  PartialFile(const PartialFile &) = delete;
  PartialFile &operator=(const PartialFile &) = delete;
  ~PartialFile();

  const std::filesystem::path &partialPath() const { return partial; }
  uint64_t keptRows() const { return kept.rows; }

  /// Whether kept row number `index` was produced from the input row with this hash.
  bool answers(uint64_t index, uint64_t rowHash) const;

  void append(std::string_view bytes);
  void appendRow(std::string_view bytes, uint64_t rowHash);

  /// Overwrites the first bytes with `start`, and renames F.partial to F.
  void commit(std::string_view start = "");

private:
  /// Returns the number of row hashes in the job file.
  uint64_t requireSameJob(const JobIdentity &identity);

  /// `partial` is empty once it is renamed.
  std::filesystem::path path, destination, partial, jobPath;
  FileDescriptor descriptor, job;
  Kept kept;
  uint64_t firstHash = 0;
};

} // namespace kiln
