// The loader of .pef files.
#pragma once

#include "runtime/base/Files.h"
#include "runtime/pef/Program.h"

#include <filesystem>
#include <optional>
#include <span>
#include <string_view>

namespace kiln {

/// A mapped .pef. Opening verifies the header and the program, but reads no segment and asks
/// nothing of the processor. A segment is verified each time that it is asked for, so keep the
/// result, which lives as long as the Artifact. Any thread may call any method.
class Artifact {
public:
  explicit Artifact(std::filesystem::path path);

  const std::filesystem::path &path() const { return location; }
  uint64_t fileBytes() const { return mapping.bytes().size(); }
  uint32_t formatVersion() const { return version; }
  const pef::ProgramT &program() const { return *contents; }

  /// The ELF image.
  std::span<const std::byte> code() const;

  /// False after --no-weights.
  bool hasWeights() const;

  /// The Weights segment, paged in and verified by `threads` threads.
  std::span<const std::byte> weights(int threads) const;

  /// Copies and verifies the Weights segment, and keeps none of the file's pages.
  void copyWeights(std::span<std::byte> copy, int threads) const;

  /// The File segment with this name, such as "tokenizer.json".
  std::optional<std::string_view> file(std::string_view name) const;

private:
  const pef::SegmentT &weightsSegment() const;
  void verify(const pef::SegmentT &segment, std::span<const std::byte> bytes, int threads) const;
  std::span<const std::byte> verified(const pef::SegmentT &segment, int threads) const;

  std::filesystem::path location;
  MappedFile mapping;
  uint32_t version = 0;
  std::unique_ptr<pef::ProgramT> contents;
};

} // namespace kiln
