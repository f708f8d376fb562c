// Cuts an embedder's vectors to the dimensions that a row, a flag or the model asks for.
#pragma once

#include "runtime/base/Error.h"
#include "runtime/tasks/Scores.h"
#include "runtime/tasks/TaskModel.h"

#include <cmath>
#include <numeric>

namespace kiln {

/// What happens to the model's vectors after it has run.
struct VectorShape {
  /// Each vector's size before and after the cut.
  size_t width, dimensions;
  bool normalizes;

  std::vector<float> apply(std::span<const float> vectors) const {
    requireFinite(vectors);
    std::vector<float> result;
    for (size_t first = 0; first < vectors.size(); first += width) {
      std::span<const float> kept = vectors.subspan(first, dimensions);
      // The bound is that of `torch.nn.functional.normalize`.
      double norm =
          normalizes
              ? std::max(std::sqrt(std::inner_product(kept.begin(), kept.end(), kept.begin(), 0.0)),
                         1e-12)
              : 1;
      for (float value : kept)
        result.push_back(static_cast<float>(value / norm));
    }
    return result;
  }
};

/// Returns `count`, unless it exceeds `width`. `name` is what gave it.
inline std::optional<size_t> checkDimensions(std::optional<uint32_t> count, size_t width,
                                             const char *name) {
  if (count > width)
    throw badInput("{} is {}, but the model's vectors have only {}", name, *count, width);
  return count;
}

/// The dimensions of a row that asks for none.
inline size_t chooseDimensions(const TaskModel &model, const RunOptions &options, size_t width) {
  return checkDimensions(options.dimensions, width, "--dimensions")
      .value_or(std::min<size_t>(model.truncateDim().value_or(width), width));
}

} // namespace kiln
