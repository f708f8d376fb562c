// Computes Whisper's `input_features`, a log-mel spectrogram.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace kiln {

class LogMel {
public:
  struct Settings {
    uint32_t rate, melBins;
    /// `n_fft` and `hop_length`, in samples.
    uint32_t window, hop;
  };

  explicit LogMel(Settings settings);

  /// Returns a [frames, mel bins] matrix. The samples are zero-padded to `minFrames`, which must
  /// cover at least one window.
  std::vector<float> compute(std::span<const float> samples, size_t minFrames) const;

private:
  /// One triangular mel filter: its weights for the FFT bins from `first` on.
  struct MelFilter {
    size_t first = 0;
    std::vector<double> weights;
  };

  Settings settings;
  std::vector<double> hann;
  std::vector<MelFilter> filters;
};

} // namespace kiln
