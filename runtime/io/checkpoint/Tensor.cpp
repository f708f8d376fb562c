// Element types and conversions between them.
#include "runtime/io/checkpoint/Tensor.h"

#include "runtime/base/Error.h"

#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <functional>
#include <limits>
#include <utility>

namespace kiln {
namespace {

struct DataTypeRow {
  std::string_view name;
  size_t bytes;
};

/// In the order of DataType.
constexpr auto dataTypes = std::to_array<DataTypeRow>({{"F64", 8},
                                                       {"F32", 4},
                                                       {"F16", 2},
                                                       {"BF16", 2},
                                                       {"I64", 8},
                                                       {"I32", 4},
                                                       {"I16", 2},
                                                       {"I8", 1},
                                                       {"U64", 8},
                                                       {"U32", 4},
                                                       {"U16", 2},
                                                       {"U8", 1},
                                                       {"BOOL", 1}});

constexpr auto decodeHalf = [](uint16_t bits) {
  uint32_t magnitude = bits & 0x7fff;
  constexpr uint32_t smallestNormal = 0x400, infinity = 0x7c00, biasChange = (127 - 15) << 23;
  uint32_t wide = (magnitude << 13) + (magnitude >= infinity ? 2 * biasChange : biasChange);
  float value = magnitude < smallestNormal ? magnitude * 0x1p-24f : std::bit_cast<float>(wide);
  return bits & 0x8000 ? -value : value;
};
constexpr auto decodeBfloat = [](uint16_t bits) {
  return std::bit_cast<float>(uint32_t{bits} << 16);
};
constexpr auto decodeBool = [](uint8_t bits) { return bits != 0 ? 1 : 0; };

template <typename Out, typename Value>
bool holdsExactly(Value value) {
  if constexpr (std::is_floating_point_v<Value>) {
    auto lowest = static_cast<Value>(std::numeric_limits<Out>::min());
    return value >= lowest && value < -lowest && std::trunc(value) == value;
  } else {
    return std::in_range<Out>(value);
  }
}

template <typename Stored, typename Out, typename Decode = std::identity>
void convertFrom(const Tensor &tensor, std::span<Out> out, size_t first, Decode decode = {}) {
  const std::byte *bytes = tensor.bytes.data() + first * sizeof(Stored);
  for (size_t i = 0; i < out.size(); ++i) {
    Stored stored;
    std::memcpy(&stored, bytes + i * sizeof stored, sizeof stored);
    auto value = decode(stored);
    if constexpr (std::is_integral_v<Out>)
      if (!holdsExactly<Out>(value))
        throw badInput("element {} of tensor '{}' is {}, which is not a {}-bit integer", first + i,
                       tensor.name, +value, 8 * sizeof(Out));
    out[i] = static_cast<Out>(+value);
  }
}

template <typename Out>
void convert(const Tensor &tensor, std::span<Out> out, size_t first) {
  if (first > tensor.elementCount() || out.size() > tensor.elementCount() - first)
    throw failure("a read goes past the end of tensor '{}'", tensor.name);
  switch (tensor.type) {
  case DataType::F64:
    return convertFrom<double>(tensor, out, first);
  case DataType::F32:
    return convertFrom<float>(tensor, out, first);
  case DataType::F16:
    return convertFrom<uint16_t>(tensor, out, first, decodeHalf);
  case DataType::BF16:
    return convertFrom<uint16_t>(tensor, out, first, decodeBfloat);
  case DataType::I64:
    return convertFrom<int64_t>(tensor, out, first);
  case DataType::I32:
    return convertFrom<int32_t>(tensor, out, first);
  case DataType::I16:
    return convertFrom<int16_t>(tensor, out, first);
  case DataType::I8:
    return convertFrom<int8_t>(tensor, out, first);
  case DataType::U64:
    return convertFrom<uint64_t>(tensor, out, first);
  case DataType::U32:
    return convertFrom<uint32_t>(tensor, out, first);
  case DataType::U16:
    return convertFrom<uint16_t>(tensor, out, first);
  case DataType::U8:
    return convertFrom<uint8_t>(tensor, out, first);
  case DataType::Bool:
    return convertFrom<uint8_t>(tensor, out, first, decodeBool);
  }
}

} // namespace

std::string_view nameOf(DataType type) { return dataTypes[static_cast<size_t>(type)].name; }

std::optional<DataType> dataTypeNamed(std::string_view name) {
  for (size_t i = 0; i < dataTypes.size(); ++i)
    if (dataTypes[i].name == name)
      return static_cast<DataType>(i);
  return std::nullopt;
}

size_t bytesOf(DataType type) { return dataTypes[static_cast<size_t>(type)].bytes; }

bool isFloatingPoint(DataType type) { return type <= DataType::BF16; }

std::string shapeText(std::span<const int64_t> shape) {
  std::string text;
  for (int64_t extent : shape)
    text += fmt::format("{}{}", text.empty() ? "" : ", ", extent);
  return "[" + text + "]";
}

void Tensor::read(std::span<float> out, size_t first) const { convert(*this, out, first); }
void Tensor::read(std::span<int32_t> out, size_t first) const { convert(*this, out, first); }
void Tensor::read(std::span<int64_t> out, size_t first) const { convert(*this, out, first); }

} // namespace kiln
