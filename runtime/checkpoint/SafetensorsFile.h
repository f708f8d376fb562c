// Reads safetensors files.
#pragma once

#include "runtime/base/Files.h"
#include "runtime/checkpoint/Tensor.h"

namespace kiln {

/// A mapped file whose header has been validated. Its tensors live as long as it does.
class SafetensorsFile {
public:
  static constexpr uint64_t maxHeaderBytes = 100'000'000;
  static constexpr size_t maxRank = 16;

  /// `role` names the file in errors ("checkpoint", "input tensors").
  SafetensorsFile(const std::filesystem::path &path, std::string_view role);

  /// Sorted by name.
  const std::vector<Tensor> &tensors() const { return sortedTensors; }

  /// The tensor with this name, or null.
  const Tensor *find(std::string_view name) const;

  const MappedFile &file() const { return mapping; }

private:
  MappedFile mapping;
  std::vector<Tensor> sortedTensors;
};

} // namespace kiln
