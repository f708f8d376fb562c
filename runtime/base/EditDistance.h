// Finds the closest valid name for a "did you mean" suggestion.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace kiln {

/// Returns the candidate with the smallest edit distance to `word`, or "" if there are none.
std::string closestMatch(std::string_view word, std::span<const std::string> candidates);

} // namespace kiln
