// Writes files atomically. A file that is replaced keeps its symbolic links and its permissions.
#pragma once

#include "runtime/base/Files.h"

#include <cstddef>
#include <filesystem>
#include <span>
#include <string_view>

namespace kiln {

/// Writes all of `bytes`, blocking if necessary. `name` identifies the descriptor in errors.
void writeAll(int descriptor, std::string_view bytes, const std::filesystem::path &name);

/// Whether the path leads to a pipe, a device or an inherited descriptor such as /dev/stdout. Those
/// are written directly, since a rename would replace them.
bool isStream(const std::filesystem::path &path);

FileDescriptor openStream(const std::filesystem::path &path);

/// Returns the final target of a chain of symbolic links. The target need not exist.
std::filesystem::path followLinks(std::filesystem::path path);

/// Returns the regular file that writing to `path` replaces or creates, and creates its parent
/// directories. Throws if the path is a directory or a read-only file.
std::filesystem::path prepareDestination(const std::filesystem::path &path);

/// Copies the mode and, if permitted, the owner of `replaced` to the new file.
void inheritPermissions(const FileDescriptor &file, const std::filesystem::path &replaced);

/// Writes to an unnamed (O_TMPFILE) or temporary file, which `commit` renames to the destination. A
/// stream is written directly.
class AtomicFile {
public:
  explicit AtomicFile(std::filesystem::path path);
  AtomicFile(const AtomicFile &) = delete;
  AtomicFile &operator=(const AtomicFile &) = delete;
  ~AtomicFile();

  void write(std::string_view text) { writeAll(descriptor.get(), text, path); }
  void write(std::span<const std::byte> bytes) {
    write({reinterpret_cast<const char *>(bytes.data()), bytes.size()});
  }
  void commit();

private:
  /// `destination` and `temporary` are empty for a stream.
  std::filesystem::path path, destination, temporary;
  FileDescriptor descriptor;
  bool isUnnamed = false;
};

/// Writes `text` through an AtomicFile.
void writeFile(const std::filesystem::path &path, std::string_view text);

} // namespace kiln
