// Stored tensors, their conversion to the types that programs read, and lookup by name.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace kiln {

enum class DataType { F64, F32, F16, BF16, I64, I32, I16, I8, U64, U32, U16, U8, Bool };

/// The dtype's name in safetensors, such as "F32" or "BOOL".
std::string_view nameOf(DataType type);
std::optional<DataType> dataTypeNamed(std::string_view name);
size_t bytesOf(DataType type);
bool isFloatingPoint(DataType type);

/// Formats a shape as "[2, 384]".
std::string shapeText(std::span<const int64_t> shape);

struct Tensor {
  std::string name;
  DataType type = DataType::F32;
  std::vector<int64_t> shape;
  /// Row-major and little-endian, at any alignment.
  std::span<const std::byte> bytes;

  size_t elementCount() const { return bytes.size() / bytesOf(type); }

  /// Converts `out.size()` elements, starting at index `first`. For an integer `out`, throws if an
  /// element is fractional or out of range.
  void read(std::span<float> out, size_t first = 0) const;
  void read(std::span<int32_t> out, size_t first = 0) const;
  void read(std::span<int64_t> out, size_t first = 0) const;

  template <typename T>
  std::vector<T> toVector() const {
    std::vector<T> elements(elementCount());
    read(std::span(elements));
    return elements;
  }
};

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
