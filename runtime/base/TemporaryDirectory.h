// A directory under TMPDIR that is removed on destruction.
#pragma once

#include "runtime/base/Error.h"

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>

namespace kiln {

class TemporaryDirectory {
public:
  explicit TemporaryDirectory(const std::string &prefix)
      : path(std::filesystem::temp_directory_path() / (prefix + "-XXXXXX")) {
    if (!::mkdtemp(path.data()))
      throw failure("cannot create the directory '{}': {}; set TMPDIR", path, std::strerror(errno));
  }
  TemporaryDirectory(const TemporaryDirectory &) = delete;
  TemporaryDirectory &operator=(const TemporaryDirectory &) = delete;
  ~TemporaryDirectory() {
    std::error_code ignored;
    std::filesystem::remove_all(path, ignored);
  }

  std::string path;
};

} // namespace kiln
