// Writing files that appear whole or not at all, in the place and with the mode of the old ones.
#pragma once

#include "runtime/base/Descriptor.h"

#include <cstddef>
#include <filesystem>
#include <span>
#include <string_view>

namespace kiln {

/// Writes all of `bytes`, waiting where it must. `name` stands for the descriptor in errors.
void writeAll(int descriptor, std::string_view bytes, const std::filesystem::path &name);

/// Whether the path leads to a pipe, a device or an inherited descriptor such as /dev/stdout. Those
/// are written directly, since a rename would replace them.
bool isStream(const std::filesystem::path &path);

Descriptor openStream(const std::filesystem::path &path);

/// The end of a chain of symbolic links, which need not exist.
std::filesystem::path followLinks(std::filesystem::path path);

/// The regular file that writing to `path` replaces or creates. Makes its directory, and throws if
/// the path is a directory or a read-only file.
std::filesystem::path prepareDestination(const std::filesystem::path &path);

/// Gives a new file the mode and, where that is allowed, the owner of the one that it will replace.
void inheritPermissions(const Descriptor &file, const std::filesystem::path &replaced);

/// A file that is written under no name, or a temporary one, and takes its own on `commit`. A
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
  /// The last two are empty for a stream.
  std::filesystem::path path, destination, temporary;
  Descriptor descriptor;
  bool isUnnamed = false;
};

/// Writes `text` through an AtomicFile.
void writeFile(const std::filesystem::path &path, std::string_view text);

} // namespace kiln
