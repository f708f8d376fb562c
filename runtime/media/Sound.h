// Reads a recording as one channel at a model's rate.
#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <vector>

namespace kiln {

/// At 16 kHz the samples of such a recording take 0.9 GB.
constexpr uint32_t maxSoundHours = 4;
constexpr uint32_t maxSamplingRate = 768'000;

/// WAV, FLAC, Ogg, MP3 and whatever else libsndfile knows. The channels are averaged. There is at
/// least one sample, and all are finite.
std::vector<float> readSound(const std::filesystem::path &path, uint32_t rate);

/// Gives the samples a mean of zero and a variance of one, as Wav2Vec2's feature extractor does.
void standardize(std::span<float> samples);

} // namespace kiln
