// Writes scalars in the form that TensorBoard reads.
#pragma once

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <string_view>

namespace kiln {

/// A new file in a run's directory. It grows by whole records, so TensorBoard can follow it.
class EventFile {
public:
  /// TensorBoard will discard the values that earlier files in the directory have for `firstStep`
  /// and later steps.
  EventFile(const std::filesystem::path &directory, uint64_t firstStep);

  void addScalar(std::string_view tag, uint64_t step, float value);

private:
  void addEvent(uint64_t step, std::string_view fields);

  std::filesystem::path path;
  std::ofstream file;
};

/// The CRC-32C (Castagnoli) of `bytes`.
uint32_t crc32c(std::string_view bytes);

} // namespace kiln
