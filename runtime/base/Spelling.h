// Finds what a user most likely meant to type.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace kiln {

/// The candidate at the least edit distance from `word`, or "" if there are no candidates.
std::string nearestSpelling(std::string_view word, std::span<const std::string> candidates);

} // namespace kiln
