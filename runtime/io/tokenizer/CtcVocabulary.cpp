// Reads vocab.json and the special tokens beside it.
#include "runtime/io/tokenizer/CtcVocabulary.h"

#include "runtime/io/tokenizer/Detokenizer.h"
#include "runtime/io/tokenizer/Unicode.h"
#include "runtime/io/tokenizer/VocabularyFiles.h"

#include <algorithm>
#include <charconv>

namespace kiln {

/// A config gives a token as a string, or as an object that holds one. Null means that the
/// tokenizer has no such token.
static std::string readCtcToken(const ConfigObject &config, std::string_view key,
                                const Json &token) {
  const Json &tokenText = token.contains("content") ? token["content"] : token;
  if (!tokenText.is_string() && !tokenText.is_null())
    throw config.invalidValue(key, "a token's text");
  return tokenText.is_null() ? "" : tokenText.get<std::string>();
}

CtcVocabulary::CtcVocabulary(std::span<const TokenizerFile> files, std::string_view source) {
  TokenizerSource found{files, source};
  Json settings = found.parseObject("tokenizer_config.json"),
       tokens = found.parseObject("vocab.json");
  if (tokens.empty())
    throw badInput("'{}' has no vocab.json; give a directory that has one with --tokenizer_name",
                   source);
  // The two legacy files are used only if the config does not list the added tokens.
  bool listsAddedTokens = settings.contains("added_tokens_decoder");
  if (!listsAddedTokens)
    settings.update(found.parseObject("special_tokens_map.json"));
  ConfigObject config(std::move(settings), found.pathOf("tokenizer_config.json"),
                      "processors.ctc_tokenizer");
  readSettings(config);

  if (auto language = config.find<std::string>("target_lang")) {
    if (!tokens[*language].is_object())
      throw config.invalidValue("target_lang", "a language of vocab.json");
    tokens = Json(tokens[*language]);
  }
  addTokens(tokens, found.pathOf("vocab.json"));
  if (!listsAddedTokens)
    addTokens(found.parseObject("added_tokens.json"), found.pathOf("added_tokens.json"));
  for (const auto &[number, token] : config.get("added_tokens_decoder", Json::object_t())) {
    int32_t id = 0;
    if (std::from_chars(number.data(), number.data() + number.size(), id).ec != std::errc())
      throw config.invalidValue("added_tokens_decoder", "an object from ids to tokens");
    tokenTexts.emplace(id, readCtcToken(config, "added_tokens_decoder", token));
  }
}

void CtcVocabulary::readSettings(const ConfigObject &config) {
  if (auto name = config.find<std::string>("tokenizer_class");
      name && name != "Wav2Vec2CTCTokenizer" && name != "Wav2Vec2Tokenizer")
    throw config.invalidValue("tokenizer_class", "Wav2Vec2CTCTokenizer");
  auto tokenOf = [&](std::string_view key, const char *fallback) {
    return readCtcToken(config, key, config.contains(key) ? config.at(key) : Json(fallback));
  };
  blank = tokenOf("pad_token", "<pad>");
  unknown = tokenOf("unk_token", "<unk>");
  delimiter = tokenOf("word_delimiter_token", "|");
  // Version 5 of `transformers` discards any other delimiter on loading, but version 4 keeps it. A
  // space gives the same text in both.
  if (delimiter == " ")
    delimiter = "|";
  if (!delimiter.empty() && delimiter != "|")
    throw config.invalidValue("word_delimiter_token", R"("|", here and in vocab.json)");
  space = config.get<std::string>("replace_word_delimiter_char", " ");
  lowerCases = config.get("do_lower_case", false);
  cleansUpSpaces = config.get("clean_up_tokenization_spaces", false);
}

void CtcVocabulary::addTokens(const Json &ids, std::string_view file) {
  for (const auto &[tokenText, id] : ids.items()) {
    if (!id.is_number_unsigned() || id > INT32_MAX)
      throw badInput("{}: {:.80} is {:.80}, and Kiln needs a token id", file, tokenText, id.dump());
    tokenTexts.emplace(id.get<int32_t>(), tokenText);
  }
}

std::string CtcVocabulary::decode(std::span<const int32_t> frames) const {
  std::string text;
  std::string_view last = blank;
  for (int32_t id : frames) {
    auto known = tokenTexts.find(id);
    std::string_view tokenText = known == tokenTexts.end() ? unknown : known->second;
    if (tokenText != last && tokenText != blank)
      text += tokenText == delimiter ? space : tokenText;
    last = tokenText;
  }
  text.resize(skipWhitespaceBackwards(text, text.size(), 0));
  text.erase(0, skipWhitespace(text, 0));
  text = lowerCases ? lowerCase(text) : text;
  return cleansUpSpaces ? cleanUpSpaces(text) : text;
}

} // namespace kiln
