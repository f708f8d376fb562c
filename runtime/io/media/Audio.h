// Reads a recording as one channel at a model's rate.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace kiln {

/// At 16 kHz the samples of such a recording take 0.9 GB.
constexpr uint32_t maxSoundHours = 4;
constexpr uint32_t maxSamplingRate = 768'000;

/// All of the audio that a path or a data URL holds, or an error. The channels are averaged. There
/// is at least one sample, and all are finite.
std::vector<float> readSound(const std::string &source, uint32_t rate);

/// Gives the samples a mean of zero and a variance of one, as Wav2Vec2's feature extractor does.
void standardize(std::span<float> samples);

} // namespace kiln
