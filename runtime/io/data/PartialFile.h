// An output that grows as F.partial, so that a later run can continue it, and becomes F at the end.
//
// F.partial.job proves which job that is. Its first line has the hashes of the artifact, the flags
// and the input. A pipe cannot be hashed ahead, so the hash of each answered row follows.
#pragma once

#include "runtime/base/Descriptor.h"

#include <array>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <string_view>

namespace kiln {

/// Hashes, each under the words that an error has for it, such as "another artifact".
using JobIdentity = std::map<std::string, uint64_t>;

struct OutputRequest {
  /// Empty or "-" for standard output.
  std::filesystem::path path;
  bool resume = false;
  /// Called only for a regular file.
  std::function<JobIdentity()> identify = [] { return JobIdentity(); };
};

/// F.partial and F.partial.job. They lie beside the file that `path` leads to.
std::array<std::filesystem::path, 2> partialPathsOf(const std::filesystem::path &path);

class PartialFile {
public:
  struct Kept {
    uint64_t rows = 0, bytes = 0;
  };
  /// Given what an earlier run left, its whole rows, up to `maxRows`.
  using Keep = std::function<Kept(std::string_view earlier, uint64_t maxRows)>;

  /// Locks the file against other runs. Without `resume` it starts empty.
  PartialFile(const OutputRequest &request, const Keep &keep);
  PartialFile(const PartialFile &) = delete;
  PartialFile &operator=(const PartialFile &) = delete;
  ~PartialFile();

  const std::filesystem::path &partialPath() const { return partial; }
  uint64_t keptRows() const { return kept.rows; }

  /// Whether kept row number `index` answers the input row with this hash.
  bool answers(uint64_t index, uint64_t rowHash) const;

  void append(std::string_view bytes);
  void appendRow(std::string_view bytes, uint64_t rowHash);

  /// Writes `start` over the first bytes, and gives the file its own name.
  void commit(std::string_view start = "");

private:
  /// Returns the number of rows that the job's file has hashes of.
  uint64_t requireSameJob(const JobIdentity &identity);

  /// `partial` is empty once it is renamed.
  std::filesystem::path path, destination, partial, jobPath;
  Descriptor descriptor, job;
  Kept kept;
  uint64_t firstHash = 0;
};

} // namespace kiln
