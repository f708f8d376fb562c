// The loader of .pef files.
#pragma once

#include "runtime/base/Files.h"
#include "runtime/pef/Program.h"

#include <filesystem>
#include <optional>
#include <span>
#include <string_view>

namespace kiln {

/// A mapped .pef. Opening verifies the header and the tables and chooses a variant, but reads no
/// segment, and succeeds even if this CPU cannot run the code. A segment is verified each time that
/// it is asked for, so keep the result, which lives as long as the Artifact. Any thread may call
/// any method.
class Artifact {
public:
  explicit Artifact(std::filesystem::path path);

  const std::filesystem::path &path() const { return location; }
  uint64_t fileBytes() const { return mapping.bytes().size(); }
  uint32_t formatVersion() const { return version; }
  /// Covers the whole file, since the program holds each segment's checksum.
  uint64_t fingerprint() const { return programChecksum; }
  /// The variant that suits this CPU best.
  const pef::ProgramT &program() const { return *contents; }
  /// The targets of all variants, and the index of that of `program`.
  std::span<const pef::TargetT> variantTargets() const { return targets; }
  size_t variantIndex() const { return chosen; }

  /// Copies the file into memory, so that writing over it changes nothing here. Call it before
  /// asking for any segment.
  void detach() { mapping.detach(); }
  /// Throws if the file has been written over, as `cp` does, since the weights are mapped from it.
  void requireUnchanged() const;

  /// The ELF image.
  std::span<const std::byte> code() const;

  /// False after --no-weights.
  bool hasWeights() const;

  /// A tensor rank's Weights segment, verified by `threads` threads. All of it is paged in but the
  /// word embeddings.
  std::span<const std::byte> weights(int threads, uint32_t rank = 0) const;

  /// Copies and verifies the Weights segment, and keeps none of the file's pages.
  void copyWeights(std::span<std::byte> copy, int threads, uint32_t rank = 0) const;

  /// The File segment with this name, such as "tokenizer.json".
  std::optional<std::string_view> file(std::string_view name) const;

  /// Throws if any segment is damaged.
  void verifySegments() const;

private:
  const pef::SegmentT &weightsSegment(uint32_t rank) const;
  void verify(const pef::SegmentT &segment, uint64_t checksum) const;
  std::span<const std::byte> verified(const pef::SegmentT &segment) const;

  std::filesystem::path location;
  MappedFile mapping;
  uint32_t version = 0;
  uint64_t programChecksum = 0;
  std::vector<pef::TargetT> targets;
  size_t chosen = 0;
  std::unique_ptr<pef::ProgramT> contents;
};

} // namespace kiln
