// The unit of a model's work, and the group of them that makes one call.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace kiln {

/// Real tokens only, and at least one.
struct Sequence {
  std::vector<int32_t> ids;
  /// Empty for all zeros.
  std::vector<int32_t> types;
  /// Empty for those that the model would give to these ids.
  std::vector<int32_t> positions;
  /// Where the tokens stood in a padded row. Empty for 0, 1, 2 and so on.
  std::vector<int32_t> columns;
  /// The tokens to predict, for an entry point that predicts only some.
  std::vector<int32_t> wanted;
  /// The image or the sound, for a model that reads one. Its ids are then zeros.
  std::vector<float> signal;
};

/// What one call can hold.
struct BatchLimits {
  size_t sequences, rows;
  /// Every sequence takes as many rows as the longest.
  bool padded = false;
};

struct MicroBatch {
  std::vector<const Sequence *> sequences;
  size_t tokens = 0, longest = 0;

  bool hasRoomFor(const Sequence &next, const BatchLimits &limits) const {
    size_t count = sequences.size() + 1, length = next.ids.size();
    size_t rows = limits.padded ? count * std::max(longest, length) : tokens + length;
    return count <= limits.sequences && rows <= limits.rows;
  }

  void add(const Sequence &next) {
    sequences.push_back(&next);
    tokens += next.ids.size();
    longest = std::max(longest, next.ids.size());
  }
};

} // namespace kiln
