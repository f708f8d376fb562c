// Reads the settings of the Wav2Vec2 and Whisper feature extractors. Each function throws if the
// model has no feature extractor, or one that Kiln does not support.
#pragma once

#include "runtime/io/media/LogMel.h"
#include "runtime/io/media/ProcessorConfig.h"

namespace kiln {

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
