// Checks each extractor's class and sizes against the model.
#include "runtime/io/media/FeatureExtractors.h"

#include "runtime/io/media/Audio.h"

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

} // namespace kiln
