// The audio feature extractors of Wav2Vec2 and Whisper.
#pragma once

#include "runtime/io/media/ProcessorConfig.h"

#include <cstdint>
#include <span>
#include <vector>

namespace kiln {

/// Computes Whisper's `input_features`, a log-mel spectrogram.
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

/// Reads the settings of the Wav2Vec2 and Whisper feature extractors. Each function throws if the
/// model has no feature extractor, or one that Kiln does not support.
struct WaveformSettings {
  uint32_t rate;
  /// Whether the samples get a mean of zero and a variance of one.
  bool normalizes;
};

WaveformSettings readWav2Vec2Extractor(const ProcessorFileReader &read);

/// The model takes inputs of `frames` frames with `melBins` mel bins each.
LogMel::Settings readWhisperExtractor(const ProcessorFileReader &read, uint32_t melBins,
                                      size_t frames);

/// Works for either extractor.
uint32_t readSamplingRate(const ProcessorFileReader &read);

} // namespace kiln
