// Parses users' JSON within limits, with errors that give the line.
#pragma once

#include <nlohmann/json.hpp>

#include <optional>
#include <string_view>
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

} // namespace kiln
