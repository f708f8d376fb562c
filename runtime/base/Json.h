// Parses users' JSON within limits, with errors that give the line.
#pragma once

#include <nlohmann/json.hpp>

#include <string_view>

namespace kiln {

using Json = nlohmann::json;

constexpr int maxJsonDepth = 64;

/// Parses `text`, which `source` names in errors. Refuses nesting past maxJsonDepth.
Json parseJson(std::string_view text, std::string_view source);

} // namespace kiln
