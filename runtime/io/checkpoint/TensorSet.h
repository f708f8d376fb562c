// Tensors that are looked up by name, whether they lie in a file or in a caller's memory.
#pragma once

#include "runtime/io/checkpoint/Tensor.h"

#include <algorithm>

namespace kiln {

/// Tensors that can be looked up by name. It does not own their bytes, which may be in a mapped
/// file or in the caller's memory.
class TensorSet {
public:
  explicit TensorSet(std::vector<Tensor> tensors = {}) { assign(std::move(tensors)); }

  /// Sorted by name.
  const std::vector<Tensor> &tensors() const { return sorted; }

  /// The tensor with this name, or null.
  const Tensor *find(std::string_view name) const {
    auto found = std::ranges::lower_bound(sorted, name, std::less(), &Tensor::name);
    return found != sorted.end() && found->name == name ? &*found : nullptr;
  }

protected:
  void assign(std::vector<Tensor> tensors) {
    sorted = std::move(tensors);
    std::ranges::sort(sorted, {}, &Tensor::name);
  }

private:
  std::vector<Tensor> sorted;
};

/// An fp32 tensor that owns its elements, used for results.
struct FloatTensor {
  std::string name;
  std::vector<int64_t> shape;
  std::vector<float> elements;

  Tensor view() const { return {name, DataType::F32, shape, std::as_bytes(std::span(elements))}; }
};

} // namespace kiln
