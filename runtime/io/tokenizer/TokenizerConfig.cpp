// Merges the sources with the same precedence as `transformers`.
#include "runtime/io/tokenizer/TokenizerConfig.h"

#include <algorithm>
#include <set>

namespace kiln {

static constexpr std::string_view usualTokenKeys[] = {
    "bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"};

TokenEntry::TokenEntry(const Json &entry, const std::string &source) {
  if (entry.is_string()) {
    token = {.content = entry, .special = true};
    isPlain = true;
    return;
  }
  if (!entry.contains("content") || !entry["content"].is_string())
    throw badInput("{}: a token is {:.80}, and Kiln needs a string, or an object with a content",
                   source, entry.dump(-1, ' ', true));
  ConfigObject fields(entry, source, "tokenizers.added_token");
  token = {.content = fields.at("content"),
           .singleWord = fields.get("single_word", false),
           .stripsLeft = fields.get("lstrip", false),
           .stripsRight = fields.get("rstrip", false),
           .special = fields.get("special", false)};
  normalized = fields.find<bool>("normalized");
}

AddedToken TokenEntry::resolve() const {
  AddedToken resolved = token;
  resolved.normalized = normalized.value_or(!token.special);
  return resolved;
}

/// Version 4 of `transformers` had a list "additional_special_tokens", and kept the tokens that
/// have names of their own in "extra_special_tokens". Version 5 has the list under the second key.
static void upgradeExtraTokens(Json &values, bool renamesList) {
  Json &extra = values["extra_special_tokens"];
  if (renamesList && extra.empty() && values.contains("additional_special_tokens")) {
    extra = std::move(values["additional_special_tokens"]);
    values.erase("additional_special_tokens");
  } else if (extra.is_object()) {
    Json &named = values["model_specific_special_tokens"];
    named = named.is_object() ? named : Json::object();
    named.update(extra);
    values.erase("extra_special_tokens");
  } else if (extra.is_null()) {
    values.erase("extra_special_tokens");
  }
}

static void mergeSpecialTokensMap(Json &values, const ConfigObject &map, const Json &arguments) {
  auto markSpecial = [](Json token) {
    if (token.is_object())
      token["special"] = true;
    return token;
  };
  for (const auto &[key, value] : map.json().items()) {
    if (arguments.contains(key) && !arguments[key].empty())
      continue;
    if (key != "extra_special_tokens") {
      values[key] = markSpecial(value);
    } else if (value.is_array() && values.value(key, Json::array()).is_array()) {
      for (const Json &token : value)
        values[key].push_back(markSpecial(token));
    } else {
      values[key] = value;
    }
  }
  upgradeExtraTokens(values, /*renamesList=*/false);
}

static int64_t parseListedId(const Json &id, const std::string &source) {
  try {
    return exactly<int64_t>(id.is_string() ? Json::parse(id.get<std::string>()) : id);
  } catch (const Json::exception &) {
    throw badInput("{}: the id {:.40} is not a whole number, or is out of range", source,
                   id.dump(-1, ' ', true));
  }
}

/// Reads the lists in added_tokens.json and tokenizer.json, which are used if the config has none.
static std::map<int64_t, TokenEntry> readLegacyLists(const ConfigObject &config,
                                                     const TokenizerSource &source,
                                                     const VocabularyFile &vocabulary) {
  std::set<std::string> specials;
  for (std::string_view key : usualTokenKeys)
    if (!config.at(key).is_null())
      specials.insert(TokenEntry(config.at(key), config.source()).token.content);
  for (const Json &token : config.at("extra_special_tokens"))
    specials.insert(TokenEntry(token, config.source()).token.content);

  std::map<int64_t, TokenEntry> listed;
  std::string path = source.pathOf("added_tokens.json");
  Json ids = source.parseObject("added_tokens.json");
  for (const auto &[tokenText, id] : ids.items()) {
    TokenEntry entry(tokenText, path);
    entry.token.special = specials.contains(tokenText);
    entry.normalized = !entry.token.special;
    listed.insert_or_assign(parseListedId(id, path), std::move(entry));
  }
  if (vocabulary.stages)
    for (const Json &token : vocabulary.stages->at("added_tokens"))
      listed.insert_or_assign(
          parseListedId(token.contains("id") ? token["id"] : Json(), vocabulary.path),
          TokenEntry(token, vocabulary.path));
  return listed;
}

/// Only the sides and the pad token are taken from the padding and truncation in tokenizer.json.
/// The task sets the rest. A stored side replaces the class's default, but a stored token does not.
static void addStoredDefaults(Json &defaults, const ConfigObject &stages) {
  for (std::string key : {"truncation", "padding"}) {
    if (stages.at(key).is_null())
      continue;
    ConfigObject stored(stages.at(key), fmt::format("{} ({})", stages.source(), key),
                        "tokenizers." + key);
    auto direction = stored.get<std::string>("direction", "Right");
    if (direction != "Left" && direction != "Right")
      throw stored.invalidValue("direction", "Left or Right");
    defaults[key + "_side"] = direction == "Left" ? "left" : "right";
    if (key == "padding")
      defaults.emplace("pad_token", stored.at("pad_token"));
  }
}

TokenizerConfig::TokenizerConfig(Json values, const TokenizerSource &source,
                                 const VocabularyFile &vocabulary, std::string_view argumentText,
                                 std::string_view table, Json defaults) {
  std::string path = source.pathOf("tokenizer_config.json");
  if (vocabulary.stages) {
    values.erase("add_bos_token");
    values.erase("add_eos_token");
  }
  Json arguments = Json::object();
  if (!argumentText.empty()) {
    std::string name = fmt::format("the tokenizer's arguments in '{}'", source.name);
    arguments = ConfigObject(parsePythonJson(argumentText, name), name, table).json();
    values.update(arguments);
  }
  upgradeExtraTokens(values, /*renamesList=*/true);

  std::map<int64_t, TokenEntry> listed;
  if (auto list = values.find("added_tokens_decoder"); list != values.end()) {
    for (const auto &[id, token] : list->items())
      listed.insert_or_assign(parseListedId(id, path), TokenEntry(token, path));
  } else {
    constexpr std::string_view mapFile = "special_tokens_map.json";
    mergeSpecialTokensMap(values, {source.parseObject(mapFile), source.pathOf(mapFile), table},
                          arguments);
    listed = readLegacyLists({values, path, table}, source, vocabulary);
  }
  for (auto &[id, entry] : listed)
    listedTokens.push_back(std::move(entry));

  if (vocabulary.stages)
    addStoredDefaults(defaults, *vocabulary.stages);
  for (const auto &[key, value] : defaults.items())
    values.emplace(key, value);
  const ConfigObject &config = settings.emplace(std::move(values), path, table);

  for (std::string_view key : usualTokenKeys)
    if (!config.at(key).is_null())
      namedTokens.emplace_back(config.at(key), path);
  for (const auto &[key, value] : config.json().items())
    if (key.ends_with("_token") && (value.is_string() || value.contains("content")) &&
        std::ranges::count(usualTokenKeys, key) == 0)
      namedTokens.emplace_back(value, path);
  for (const Json &token : config.at("model_specific_special_tokens"))
    namedTokens.emplace_back(token, path);
  bool hasExtra = config.contains("extra_special_tokens");
  for (const Json &token :
       config.at(hasExtra ? "extra_special_tokens" : "additional_special_tokens"))
    extraTokens.emplace_back(token, path);
}

std::optional<std::string> TokenizerConfig::specialToken(std::string_view key) const {
  if (settings->at(key).is_null())
    return std::nullopt;
  return TokenEntry(settings->at(key), settings->source()).token.content;
}

std::string TokenizerConfig::requireSpecialToken(std::string_view key) const {
  if (std::optional<std::string> tokenText = specialToken(key))
    return *tokenText;
  throw settings->invalidValue(key, "a token");
}

} // namespace kiln
