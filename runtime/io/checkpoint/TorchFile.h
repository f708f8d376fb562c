// Reads a state dict that `torch.save` wrote, in either the zip format or the legacy format.
#pragma once

#include "runtime/base/Files.h"
#include "runtime/io/checkpoint/Tensor.h"

#include <deque>

namespace kiln {

/// A mapped file whose tensors have been validated. They live as long as it does.
class TorchFile {
public:
  explicit TorchFile(const std::filesystem::path &path);

  const std::vector<Tensor> &tensors() const { return list; }

  /// Returns the mapping that holds the tensor, or null if it was non-contiguous and has been
  /// copied.
  const MappedFile *fileOf(const Tensor &tensor) const;

private:
  MappedFile mapping;
  std::vector<Tensor> list;
  std::deque<std::vector<std::byte>> copies;
};

} // namespace kiln
