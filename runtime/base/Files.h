// Reading whole files, by copying or mapping them.
#pragma once

#include "runtime/base/Descriptor.h"

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

namespace kiln {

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

} // namespace kiln
