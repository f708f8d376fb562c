// Reads safetensors files.
#pragma once

#include "runtime/base/Files.h"
#include "runtime/io/checkpoint/TensorSet.h"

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

} // namespace kiln
