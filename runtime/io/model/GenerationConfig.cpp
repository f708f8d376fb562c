// Reads the settings where `from_pretrained` finds them, and builds prompts as `generate` does.
#include "runtime/io/model/GenerationConfig.h"

#include "runtime/io/tokenizer/WhisperLanguages.h"

#include <algorithm>

namespace kiln {

static int32_t readTokenId(const ConfigObject &config, std::string_view key, const Json &value,
                           uint32_t vocabulary) {
  const Json &id = value.is_array() && value.size() == 1 ? value[0] : value;
  if (!id.is_number_unsigned() || id >= vocabulary)
    throw config.invalidValue(key, fmt::format("a single token id below {}", vocabulary));
  return id;
}

/// Ids outside the vocabulary are dropped.
static std::vector<int32_t> readSuppressed(const ConfigObject &config, std::string_view key,
                                           uint32_t vocabulary) {
  auto ids = config.get(key, std::vector<int32_t>());
  std::erase_if(ids, [&](int32_t id) { return static_cast<uint32_t>(id) >= vocabulary; });
  return ids;
}

static std::vector<std::optional<int32_t>> readForcedIds(const ConfigObject &config,
                                                         uint32_t vocabulary) {
  constexpr std::string_view key = "forced_decoder_ids";
  std::vector<std::optional<int32_t>> ids;
  for (const Json &pair : config.get(key, std::vector<Json>())) {
    if (!pair.is_array() || pair.size() != 2 || pair[0] != ids.size() + 1)
      throw config.invalidValue(key,
                                "pairs of a position and an id, for the positions 1, 2 and so on");
    ids.emplace_back();
    if (!pair[1].is_null())
      ids.back() = readTokenId(config, key, pair[1], vocabulary);
  }
  return ids;
}

static BeamSettings readBeamSettings(const ConfigObject &config, uint32_t defaultBeams) {
  using enum BeamSettings::EarlyStopping;
  return {static_cast<uint32_t>(config.getSize("num_beams", defaultBeams, BeamSettings::maxCount)),
          config.get("length_penalty", 1.0),
          config.at("early_stopping") == "never" ? Never
          : config.get("early_stopping", false)  ? Always
                                                 : Heuristic};
}

GenerationConfig::GenerationConfig(const ProcessorFileReader &read, uint32_t vocabulary,
                                   uint32_t defaultBeams) {
  std::optional<ConfigObject> config =
      findConfigFile(read, "generation_config.json", "generation.whisper");
  // A generation config derived from config.json has only the settings common to all models.
  bool hasWhisperSettings = config && !config->get("_from_model_config", false);
  if (!config)
    config = findConfigFile(read, "config.json", "generation.common");
  if (!config)
    throw badInput("the model has neither generation_config.json nor config.json");

  auto tokenOf = [&](const char *key) {
    return readTokenId(*config, key, config->at(key), vocabulary);
  };
  start = tokenOf("decoder_start_token_id");
  end = tokenOf("eos_token_id");
  suppressed = readSuppressed(*config, "suppress_tokens", vocabulary);
  suppressedFirst = readSuppressed(*config, "begin_suppress_tokens", vocabulary);
  beams = readBeamSettings(*config, defaultBeams);
  readLengths(*config);
  if (hasWhisperSettings)
    readWhisperSettings(*config, vocabulary);

  if (!hasWhisperSettings || config->at("forced_decoder_ids").is_null())
    config = findConfigFile(read, "config.json", "generation.model_config");
  if (config && !language && !task)
    forced = readForcedIds(*config, vocabulary);
}

void GenerationConfig::readLengths(const ConfigObject &config) {
  constexpr size_t pipelineNewTokens = 256;
  minLength = config.get("min_length", 0U);
  minNewTokens = config.find<uint32_t>("min_new_tokens");
  maxLength = config.getSize("max_length", INT32_MAX, INT32_MAX);
  if (!config.at("max_new_tokens").is_null() || config.at("max_length").is_null())
    maxNewTokens = config.getSize("max_new_tokens", pipelineNewTokens, INT32_MAX);
}

void GenerationConfig::readWhisperSettings(const ConfigObject &config, uint32_t vocabulary) {
  for (auto [key, tokens] : {std::pair{"lang_to_id", &languages}, {"task_to_id", &tasks}})
    for (const auto &[name, id] : config.get(key, Json::object_t()))
      (*tokens)[name] = readTokenId(config, key, id, vocabulary);
  if (const Json &id = config.at("no_timestamps_token_id"); !id.is_null())
    noTimestamps = readTokenId(config, "no_timestamps_token_id", id, vocabulary);
  latestFirstTimestamp = config.get("max_initial_timestamp_index", vocabulary);
  isMultilingual = readBoolOption(config, "is_multilingual", true);
  returnsTimestamps = config.get("return_timestamps", false);
  if (returnsTimestamps && !noTimestamps)
    throw config.invalidValue("no_timestamps_token_id",
                              "a token id, since return_timestamps is true");

  if (auto name = config.find<std::string>("language")) {
    language = findLanguage(*name);
    if (!language)
      throw config.invalidValue("language", "a language that lang_to_id has");
  }
  if (auto name = config.find<std::string>("task")) {
    if (!tasks.contains(*name))
      throw config.invalidValue("task", "a key of task_to_id");
    task = tasks[*name];
  }
}

std::optional<int32_t> GenerationConfig::findLanguage(const std::string &name) const {
  std::string code = languageCode(name);
  for (const std::string &token : {code, "<|" + code + "|>"})
    if (languages.contains(token))
      return languages.at(token);
  return std::nullopt;
}

TranscriptPrompt GenerationConfig::promptFor(const std::optional<std::string> &languageName,
                                             const std::optional<std::string> &taskName,
                                             bool hasTimestamps) const {
  std::optional<int32_t> languageToken = language, taskToken = task;
  if (languageName) {
    if (!isMultilingual || languages.empty())
      throw badInput("the model is not multilingual, so it cannot be given '{:.80}'",
                     *languageName);
    languageToken = findLanguage(*languageName);
    if (!languageToken)
      throw badInput("the model does not know the language '{:.80}'; give a code such as 'en'",
                     *languageName);
  }
  // An English-only model always transcribes, and has no token for that task.
  if (taskName && (isMultilingual || taskName != "transcribe")) {
    if (!isMultilingual || !tasks.contains(*taskName))
      throw badInput("the model's generation config has no task '{:.80}' in task_to_id", *taskName);
    taskToken = tasks.at(*taskName);
  }
  if (languageToken && !taskToken && tasks.contains("transcribe"))
    taskToken = tasks.at("transcribe");

  std::vector<std::optional<int32_t>> ids =
      languageToken || taskToken ? std::vector{languageToken, taskToken} : forced;
  TranscriptPrompt prompt{.detectsLanguage = !languages.empty() && (ids.empty() || !ids.front())};
  if (!ids.empty() && ids.back() == noTimestamps)
    ids.pop_back();
  if (!hasTimestamps)
    ids.push_back(noTimestamps);
  for (std::optional<int32_t> id : ids)
    if (id)
      prompt.tokens.push_back(*id);
  return prompt;
}

std::string GenerationConfig::codeOf(int32_t token) const {
  for (const auto &[name, id] : languages)
    if (id == token && name.size() > 4)
      return name.substr(2, name.size() - 4);
  return "";
}

int32_t GenerationConfig::detectLanguage(std::span<const float> logits) const {
  return std::ranges::max_element(languages, {}, [&](auto &entry) { return logits[entry.second]; })
      ->second;
}

} // namespace kiln
