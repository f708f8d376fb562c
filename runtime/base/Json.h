// Parses users' JSON within limits, with errors that give the line.
#pragma once

#include <cmath>
#include <map>
#include <nlohmann/json.hpp>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

namespace kiln {

using Json = nlohmann::json;

constexpr int maxJsonDepth = 64;

/// Parses `text`. `source` names it in errors. Throws if it is nested deeper than maxJsonDepth.
Json parseJson(std::string_view text, std::string_view source);

/// Splits an array into its elements, or an object into its members, without parsing them, so that
/// one malformed item does not fail the others. Returns nullopt unless `text` is a single array or
/// object with balanced brackets.
std::optional<std::vector<std::string_view>> splitJson(std::string_view text);

/// Like `json.get<T>()`, but throws if a number does not fit an integer type exactly. This also
/// covers the elements of a vector or map of ids.
/// The library's own `get` silently casts any number to any integer type.
template <typename T>
T exactly(const Json &json) {
  if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
    // Throws unless it is a number.
    auto real = json.get<double>();
    bool fits = json.is_number_unsigned()  ? std::in_range<T>(json.get<uint64_t>())
                : json.is_number_integer() ? std::in_range<T>(json.get<int64_t>())
                                           : real == std::trunc(real) && std::abs(real) < 0x1p63 &&
                                                 std::in_range<T>(static_cast<int64_t>(real));
    if (!fits)
      throw Json::out_of_range::create(
          406, json.dump() + " is not a whole number, or is out of range", &json);
  } else if constexpr (std::is_same_v<T, std::vector<int32_t>> ||
                       std::is_same_v<T, std::map<std::string, int32_t>>) {
    for (const Json &item : json)
      exactly<int32_t>(item);
  }
  return json.get<T>();
}

} // namespace kiln
