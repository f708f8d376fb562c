// The settings of the feature extractors of Wav2Vec2 and Whisper. Each function throws if the
// model has none, or has one that Kiln cannot follow.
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

/// The model takes windows of `frames` frames, each of `bands` bands.
LogMel::Settings readWhisperExtractor(const ProcessorFileReader &read, uint32_t bands,
                                      size_t frames);

/// Of either extractor.
uint32_t readSamplingRate(const ProcessorFileReader &read);

} // namespace kiln
