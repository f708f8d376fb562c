// Reads safetensors files by mapping them, and writes them incrementally.
#pragma once

#include "runtime/base/Files.h"
#include "runtime/base/OutputFile.h"
#include "runtime/io/checkpoint/Tensor.h"

namespace kiln {

/// A mapped file whose header has been validated. Its tensors live as long as it does.
class SafetensorsFile : public TensorSet {
public:
  static constexpr uint64_t maxHeaderBytes = 100'000'000;
  static constexpr size_t maxRank = 16;

  /// `role` describes the file in errors, such as "checkpoint" or "input tensors".
  SafetensorsFile(const std::filesystem::path &path, std::string_view role);

  const MappedFile &file() const { return mapping; }

private:
  MappedFile mapping;
};

/// The write is atomic: the file appears only on `commit`.
class SafetensorsWriter {
public:
  /// Writes the header from the names, types and shapes of `tensors`, not from their bytes.
  SafetensorsWriter(const std::filesystem::path &path, std::span<const Tensor> tensors);

  /// Appends tensor data in chunks of any size, in the order of the tensors.
  void write(std::span<const std::byte> bytes);

  /// All the data must have been written.
  void commit();

private:
  AtomicFile file;
  uint64_t remainingBytes = 0;
};

/// Writes tensors that are already in memory.
void writeSafetensors(const std::filesystem::path &path, std::span<const Tensor> tensors);

} // namespace kiln
