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

/// The contents of a file of at most `limit` bytes. `role` names it in errors ("decision file").
std::string readFile(const std::filesystem::path &path, std::string_view role, uint64_t limit);

/// A regular file mapped read-only.
class MappedFile {
public:
  MappedFile(const std::filesystem::path &path, std::string_view role, bool watches = false);
  MappedFile(MappedFile &&other) noexcept;
  MappedFile &operator=(MappedFile &&other) noexcept;
  ~MappedFile();

  std::span<const std::byte> bytes() const { return mapping; }

  std::string_view text() const {
    return {reinterpret_cast<const char *>(mapping.data()), mapping.size()};
  }

  /// Copies the bytes into this process's own memory, where a write to the file cannot reach them.
  /// Earlier views of them become invalid.
  void detach();

  /// Whether the file has been written to since it was mapped, which changes the bytes here too. It
  /// needs `watches`.
  bool hasChanged() const;

  /// Takes the pages inside `range` out of this process's memory. They stay readable.
  void release(std::span<const std::byte> range) const;

  /// Copies `range` a piece at a time, releasing each, so that it is never in memory twice.
  void copyOut(std::span<const std::byte> range, std::byte *destination) const;

private:
  std::span<const std::byte> mapping;
  /// Open only with `watches`, and until the bytes are detached.
  Descriptor watched;
  int64_t changeTime = 0;
  bool isDetached = false;
};

} // namespace kiln
