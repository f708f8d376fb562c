// Follows the precedence that `transformers` gives to the lists of added tokens.
#include "runtime/text/SpecialTokens.h"

#include "runtime/base/JsonValues.h"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <set>

namespace kiln {

std::string spellingOfToken(const Json &token) {
  return (token.is_object() ? token.at("content") : token).get<std::string>();
}

static AddedToken toAddedToken(const Json &token, bool special) {
  if (!token.is_object())
    return {.content = spellingOfToken(token), .normalized = !special, .special = special};
  return {.content = spellingOfToken(token),
          .normalized = token.value("normalized", !token.value("special", special)),
          .singleWord = token.value("single_word", false),
          .stripsLeft = token.value("lstrip", false),
          .stripsRight = token.value("rstrip", false),
          .special = token.value("special", special)};
}

static std::vector<AddedToken> specialTokensOf(const Json &config) {
  std::vector<AddedToken> tokens;
  for (const char *key :
       {"bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"})
    if (Json token = config.value(key, Json()); !token.is_null())
      tokens.push_back(toAddedToken(token, true));
  for (const char *key : {"extra_special_tokens", "additional_special_tokens"})
    for (const Json &token : config.value(key, Json()))
      tokens.push_back(toAddedToken(token, true));
  return tokens;
}

std::vector<AddedToken> readAddedTokens(const Json &config, const Json &addedTokensJson,
                                        const Json &tokenizerJson, const Vocabulary &vocabulary) {
  std::vector<AddedToken> specials = specialTokensOf(config);
  std::map<int64_t, AddedToken> listed;
  if (config.contains("added_tokens_decoder")) {
    for (const auto &entry : config["added_tokens_decoder"].items())
      listed[std::strtoll(entry.key().c_str(), nullptr, 10)] = toAddedToken(entry.value(), false);
  } else {
    for (const auto &entry : addedTokensJson.items()) {
      bool special = std::ranges::count(specials, entry.key(), &AddedToken::content) > 0;
      listed[exactly<int64_t>(entry.value())] = toAddedToken(entry.key(), special);
    }
    for (const Json &token : tokenizerJson.value("added_tokens", Json()))
      listed[exactly<int64_t>(token.at("id"))] = toAddedToken(token, false);
  }

  std::vector<AddedToken> tokens;
  std::set<std::string> seen;
  auto nextId = static_cast<int32_t>(vocabulary.size());
  auto add = [&](AddedToken token) {
    if (token.content.empty() || !seen.insert(token.content).second)
      return;
    std::optional<int32_t> known = vocabulary.find(token.content);
    token.id = known ? *known : nextId++;
    tokens.push_back(std::move(token));
  };
  for (auto &[id, token] : listed) {
    token.special |= std::ranges::count(specials, token.content, &AddedToken::content) > 0;
    add(std::move(token));
  }
  for (AddedToken &token : specials)
    add(std::move(token));
  return tokens;
}

} // namespace kiln
