// Loads an audio file as mono samples at a model's sampling rate.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace kiln {

/// At 16 kHz, the samples of a file this long take 0.9 GB.
constexpr uint32_t maxAudioHours = 4;
constexpr uint32_t maxSamplingRate = 768'000;

/// Decodes all of the audio at a path or in a data URL, and averages its channels. Throws instead
/// of returning a part. The result has at least one sample, and all samples are finite.
std::vector<float> readAudio(const std::string &source, uint32_t rate);

/// Gives the samples a mean of zero and a variance of one, as Wav2Vec2's feature extractor does.
void standardize(std::span<float> samples);

/// Returns the size of the first file in `bytes`, which may be several audio files concatenated by
/// `cat` or by a stream recorder. A demuxer would stop after the first file, or fail on the second
/// one's header. Throws if the first file's declared size differs from its real size.
size_t firstAudioFileBytes(std::string_view bytes);

} // namespace kiln
