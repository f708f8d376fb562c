// Versions 4 and 5 of `transformers` save the settings in different files, so both are searched.
#include "runtime/io/media/ProcessorConfig.h"

namespace kiln {

std::optional<ConfigObject> findConfigFile(const ProcessorFileReader &read, std::string_view name,
                                           std::string_view table) {
  std::optional<std::string> text = read(name);
  if (!text)
    return std::nullopt;
  std::string source = fmt::format("the model's {}", name);
  return ConfigObject(parsePythonJson(*text, source), source, table);
}

static std::optional<ConfigObject> findProcessorPart(const ProcessorFileReader &read,
                                                     ProcessorKind kind, std::string_view table) {
  std::optional<ConfigObject> whole =
      findConfigFile(read, "processor_config.json", "processors.processor");
  if (!whole)
    return std::nullopt;
  const char *key = kind == ProcessorKind::Image           ? "image_processor"
                    : whole->contains("feature_extractor") ? "feature_extractor"
                                                           : "audio_processor";
  if (whole->at(key).is_null())
    return std::nullopt;
  return ConfigObject(whole->at(key), fmt::format("{}, in {}", whole->source(), key), table);
}

bool hasProcessorConfig(const ProcessorFileReader &read, ProcessorKind kind) {
  const char *table =
      kind == ProcessorKind::Image ? "processors.image" : "processors.feature_extractor";
  return findProcessorPart(read, kind, table) || read("preprocessor_config.json");
}

ConfigObject readProcessorConfig(const ProcessorFileReader &read, ProcessorKind kind,
                                 std::string_view table) {
  std::optional<ConfigObject> config = findProcessorPart(read, kind, table);
  if (!config)
    config = findConfigFile(read, "preprocessor_config.json", table);
  if (!config)
    throw badInput("the model has no preprocessor_config.json, which says how to prepare {}. Copy "
                   "that of its base model into its directory and compile it again, or give it "
                   "tensors",
                   kind == ProcessorKind::Image ? "images" : "audio");
  return std::move(*config);
}

bool readBoolOption(const ConfigObject &config, std::string_view key, bool fallback) {
  return config.contains(key) ? config.get(key, false) : fallback;
}

} // namespace kiln
