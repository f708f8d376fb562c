// Levenshtein distance over bytes.
#include "runtime/base/EditDistance.h"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

namespace kiln {

static size_t editDistance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      size_t best = std::min({row[j] + 1, row[j - 1] + 1, diagonal + (letter != to[j - 1])});
      diagonal = std::exchange(row[j], best);
    }
  }
  return row.back();
}

std::string closestMatch(std::string_view word, std::span<const std::string> candidates) {
  // No valid name is this long, and the cost grows with the length.
  word = word.substr(0, 256);
  auto nearest = std::ranges::min_element(
      candidates, {}, [&](const std::string &candidate) { return editDistance(word, candidate); });
  return nearest == candidates.end() ? "" : *nearest;
}

} // namespace kiln
