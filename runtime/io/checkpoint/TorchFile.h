// Reads the tensors that `torch.save` wrote as a dictionary, in its zip format or its older one.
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

  /// The mapping that holds the tensor. Null for one that was strided, and is a copy.
  const MappedFile *fileOf(const Tensor &tensor) const;

private:
  MappedFile mapping;
  std::vector<Tensor> list;
  std::deque<std::vector<std::byte>> copies;
};

} // namespace kiln
