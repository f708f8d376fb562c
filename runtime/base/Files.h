// File descriptors, temporary directories, and reading whole files by copying or mapping them.
#pragma once

#include "runtime/base/Error.h"

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <unistd.h>
#include <utility>

namespace kiln {

/// An RAII wrapper for a POSIX file descriptor.
class FileDescriptor {
public:
  explicit FileDescriptor(int number = -1) : number(number) {}
  FileDescriptor(FileDescriptor &&other) noexcept : number(other.release()) {}
  FileDescriptor &operator=(FileDescriptor other) noexcept {
    std::swap(number, other.number);
    return *this;
  }
  ~FileDescriptor() {
    if (number >= 0)
      ::close(number);
  }

  int get() const { return number; }
  /// Gives up ownership without closing the descriptor.
  int release() { return std::exchange(number, -1); }

private:
  int number;
};

/// Reads a file of at most `limit` bytes. `role` describes it in errors, such as "decision file".
std::string readFile(const std::filesystem::path &path, std::string_view role, uint64_t limit);

/// A regular file mapped read-only.
class MappedFile {
public:
  MappedFile(const std::filesystem::path &path, std::string_view role, bool trackChanges = false);
  MappedFile(MappedFile &&other) noexcept;
  MappedFile &operator=(MappedFile &&other) noexcept;
  ~MappedFile();

  std::span<const std::byte> bytes() const { return mapping; }

  std::string_view text() const {
    return {reinterpret_cast<const char *>(mapping.data()), mapping.size()};
  }

  /// Copies the bytes into anonymous memory, so that later writes to the file do not affect them.
  /// This invalidates earlier views of the bytes.
  void detach();

  /// Whether the file was modified after it was mapped, which changes the mapped bytes too.
  /// Requires `trackChanges`.
  bool hasChanged() const;

  /// Drops the pages inside `range` from the resident set (MADV_DONTNEED). They stay readable.
  void release(std::span<const std::byte> range) const;

  /// Copies `range` in chunks and releases each one, so that the data is never resident twice.
  void copyOut(std::span<const std::byte> range, std::byte *destination) const;

private:
  std::span<const std::byte> mapping;
  /// Open only with `trackChanges`, and only until `detach`.
  FileDescriptor trackedFile;
  int64_t changeTime = 0;
  bool isDetached = false;
};

/// A directory under TMPDIR that is removed on destruction.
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
