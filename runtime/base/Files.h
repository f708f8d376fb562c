// Reading whole files, and writing files that appear whole or not at all.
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

/// Writes all of `bytes`, waiting where it must. `name` stands for the descriptor in errors.
void writeAll(int descriptor, std::string_view bytes, const std::filesystem::path &name);

/// A regular file mapped read-only.
class MappedFile {
public:
  MappedFile(const std::filesystem::path &path, std::string_view role);
  MappedFile(MappedFile &&other) noexcept;
  MappedFile &operator=(MappedFile &&other) noexcept;
  ~MappedFile();

  std::span<const std::byte> bytes() const { return mapping; }

  /// Takes the pages inside `range` out of this process's memory. They stay readable.
  void release(std::span<const std::byte> range) const;

  /// Copies `range` a piece at a time, releasing each, so that it is never in memory twice.
  void copyOut(std::span<const std::byte> range, std::byte *destination) const;

private:
  std::span<const std::byte> mapping;
};

/// A file that is written under no name, or a temporary one, and takes its own on `commit`.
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
  std::filesystem::path path;
  std::filesystem::path temporary;
  Descriptor descriptor;
  bool isUnnamed = false;
};

/// Writes `text` through an AtomicFile.
void writeFile(const std::filesystem::path &path, std::string_view text);

} // namespace kiln
