// Writes safetensors files, a piece at a time.
#pragma once

#include "runtime/base/OutputFile.h"
#include "runtime/io/checkpoint/Tensor.h"

namespace kiln {

/// The file appears on `commit`, or not at all.
class SafetensorsWriter {
public:
  /// Writes the header from the names, types and shapes of `tensors`, not from their bytes.
  SafetensorsWriter(const std::filesystem::path &path, std::span<const Tensor> tensors);

  /// Appends data, in the order of the tensors, in pieces of any size.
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
