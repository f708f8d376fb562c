// Parses users' JSON within limits, with errors that give the line.
#pragma once

#include <nlohmann/json.hpp>

#include <optional>
#include <string_view>
#include <vector>

namespace kiln {

using Json = nlohmann::json;

constexpr int maxJsonDepth = 64;

/// Parses `text`, which `source` names in errors. Refuses nesting past maxJsonDepth.
Json parseJson(std::string_view text, std::string_view source);

/// The unparsed elements of an array, or members of an object, so that a fault in one of them need
/// not fail the others. Nothing unless `text` is one such value with balanced brackets.
std::optional<std::vector<std::string_view>> splitJson(std::string_view text);

} // namespace kiln
