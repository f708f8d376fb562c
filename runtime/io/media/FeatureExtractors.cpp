// Checks each extractor's class and sizes against the model.
#include "runtime/io/media/FeatureExtractors.h"

#include "runtime/io/media/Audio.h"

#include <algorithm>
#include <numbers>
#include <unsupported/Eigen/FFT>

namespace kiln {

/// AutoFeatureExtractor takes the class from the extractor's config, or else from the model's.
static ConfigObject readExtractorConfig(const ProcessorFileReader &read, std::string_view table,
                                        const std::string &className) {
  constexpr std::string_view key = "feature_extractor_type";
  ConfigObject config = readProcessorConfig(read, ProcessorKind::Audio, table);
  std::optional<ConfigObject> classConfig =
      config.at(key).is_null() ? findConfigFile(read, "config.json", "processors.model_config")
                               : config;
  if (classConfig && classConfig->get(key, className) != className)
    throw classConfig->invalidValue(key, className);
  return config;
}

static uint32_t samplingRateOf(const ConfigObject &config) {
  return config.getSize("sampling_rate", 16000, maxSamplingRate);
}

WaveformSettings readWav2Vec2Extractor(const ProcessorFileReader &read) {
  ConfigObject config =
      readExtractorConfig(read, "processors.wav2vec2", "Wav2Vec2FeatureExtractor");
  if (config.get("feature_size", 1) != 1)
    throw config.invalidValue("feature_size", "1");
  return {samplingRateOf(config), readBoolOption(config, "do_normalize", true)};
}

LogMel::Settings readWhisperExtractor(const ProcessorFileReader &read, uint32_t melBins,
                                      size_t frames) {
  constexpr int64_t maxWindowSamples = 1 << 13;
  ConfigObject config = readExtractorConfig(read, "processors.whisper", "WhisperFeatureExtractor");
  if (config.get("feature_size", 80U) != melBins)
    throw config.invalidValue("feature_size", fmt::format("the model's num_mel_bins, {}", melBins));
  LogMel::Settings settings{
      samplingRateOf(config), melBins,
      static_cast<uint32_t>(config.getSize("n_fft", 400, maxWindowSamples)),
      static_cast<uint32_t>(config.getSize("hop_length", 160, maxWindowSamples))};
  if (settings.window % 2 != 0)
    throw config.invalidValue("n_fft", "an even number");
  uint64_t seconds = config.getSize("chunk_length", 30, 3600);
  if (seconds * settings.rate != frames * settings.hop)
    throw config.invalidValue("chunk_length",
                              fmt::format("the duration in seconds of the model's {} frames, at a "
                                          "hop_length of {} and a sampling_rate of {}",
                                          frames, settings.hop, settings.rate));
  return settings;
}

uint32_t readSamplingRate(const ProcessorFileReader &read) {
  return samplingRateOf(
      readProcessorConfig(read, ProcessorKind::Audio, "processors.feature_extractor"));
}

// The spectrogram uses centred Hann windows with reflect padding, and Slaney-normalized mel filters
// up to 8 kHz.

/// The scale is linear up to 1 kHz, which is 15 mels, and rises 27 mels for each factor of 6.4.
static double hertzToMel(double hertz) {
  return hertz < 1000 ? hertz * 3 / 200 : 15 + 27 * std::log(hertz / 1000) / std::log(6.4);
}

static double melToHertz(double mels) {
  return mels < 15 ? mels * 200 / 3 : 1000 * std::pow(6.4, (mels - 15) / 27);
}

LogMel::LogMel(Settings settings) : settings(settings) {
  for (size_t i = 0; i < settings.window; ++i)
    hann.push_back(0.5 - 0.5 * std::cos(2 * std::numbers::pi * i / settings.window));
  size_t lastBin = settings.window / 2;
  auto edge = [&](size_t i) { return melToHertz(hertzToMel(8000) * i / (settings.melBins + 1)); };
  for (size_t i = 0; i < settings.melBins; ++i) {
    double low = edge(i), peak = edge(i + 1), high = edge(i + 2);
    MelFilter &filter = filters.emplace_back();
    for (size_t bin = 0; bin <= lastBin; ++bin) {
      double hertz = 0.5 * settings.rate * bin / lastBin;
      if (hertz <= low)
        filter.first = bin + 1;
      else if (hertz < high)
        filter.weights.push_back(
            std::min((hertz - low) / (peak - low), (high - hertz) / (high - peak)) * 2 /
            (high - low));
    }
  }
}

std::vector<float> LogMel::compute(std::span<const float> samples, size_t minFrames) const {
  constexpr float logOfSilence = -10, range = 8;
  auto length = static_cast<int64_t>(std::max(samples.size(), minFrames * settings.hop));
  size_t frames = length / settings.hop, size = settings.window;
  auto sampleAt = [&](size_t frame, size_t offset) -> double {
    int64_t index = std::abs(static_cast<int64_t>(frame * settings.hop + offset - size / 2));
    index = std::abs(std::min(index, 2 * (length - 1) - index));
    return index < std::ssize(samples) ? samples[index] * hann[offset] : 0;
  };

  std::vector<float> features(frames * filters.size(), logOfSilence);
  size_t nonSilentFrames = std::min(frames, (samples.size() + size / 2) / settings.hop + 1);
  Eigen::FFT<double> fft;
  fft.SetFlag(Eigen::FFT<double>::HalfSpectrum);
  std::vector<double> signal(size);
  std::vector<std::complex<double>> spectrum(size);
  float *next = features.data();
  for (size_t frame = 0; frame < nonSilentFrames; ++frame) {
    for (size_t offset = 0; offset < size; ++offset)
      signal[offset] = sampleAt(frame, offset);
    fft.fwd(spectrum.data(), signal.data(), std::ssize(signal));
    for (const MelFilter &filter : filters) {
      double power = 0;
      for (size_t bin = filter.first; double weight : filter.weights)
        power += weight * std::norm(spectrum[bin++]);
      *next++ = std::max(static_cast<float>(std::log10(power)), logOfSilence);
    }
  }
  float floor = std::ranges::max(features) - range;
  for (float &feature : features)
    feature = (std::max(feature, floor) + 4) / 4;
  return features;
}

} // namespace kiln
