// A folder under TMPDIR that goes with its owner.
#pragma once

#include "runtime/base/Error.h"

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>

namespace kiln {

class TemporaryFolder {
public:
  explicit TemporaryFolder(const std::string &prefix)
      : path(std::filesystem::temp_directory_path() / (prefix + "-XXXXXX")) {
    if (!::mkdtemp(path.data()))
      throw failure("cannot make the folder '{}': {}; set TMPDIR", path, std::strerror(errno));
  }
  TemporaryFolder(const TemporaryFolder &) = delete;
  TemporaryFolder &operator=(const TemporaryFolder &) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path, ignored);
  }

  std::string path;
};

} // namespace kiln
