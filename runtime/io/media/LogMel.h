// Turns samples into Whisper's `input_features`: the logarithms of the power in mel bands.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace kiln {

class LogMel {
public:
  struct Settings {
    uint32_t rate, bands;
    /// The samples that a frame spans, and those between the centres of two.
    uint32_t window, hop;
  };

  explicit LogMel(Settings settings);

  /// The bands of each frame in turn. Silence follows the samples up to `leastFrames`, which must
  /// span a window.
  std::vector<float> compute(std::span<const float> samples, size_t leastFrames) const;

private:
  /// A triangle's weights for the bins from `first` on.
  struct Band {
    size_t first = 0;
    std::vector<double> weights;
  };

  Settings settings;
  std::vector<double> hann;
  std::vector<Band> bands;
};

} // namespace kiln
