// An output that grows as F.partial, so that a later run can continue it, and becomes F at the end.
#pragma once

#include "runtime/base/Files.h"

#include <filesystem>
#include <functional>
#include <string_view>

namespace kiln {

std::filesystem::path partialPathOf(const std::filesystem::path &path);

class PartialFile {
public:
  /// Given what an earlier run left, the number of its bytes to keep.
  using Keep = std::function<size_t(std::string_view earlier)>;

  /// Locks the file against other runs. Without `resume` it starts empty.
  PartialFile(const std::filesystem::path &path, bool resume, const Keep &keep);
  PartialFile(const PartialFile &) = delete;
  PartialFile &operator=(const PartialFile &) = delete;
  ~PartialFile();

  const std::filesystem::path &partialPath() const { return partial; }

  void append(std::string_view bytes) { writeAll(descriptor.get(), bytes, path); }

  /// Writes `start` over the first bytes, and gives the file its own name.
  void commit(std::string_view start = "");

private:
  void cutToSize(bool resume, const Keep &keep);

  /// `partial` is empty once it is renamed.
  std::filesystem::path path, partial;
  Descriptor descriptor;
};

} // namespace kiln
