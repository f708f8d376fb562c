// Reads vocab.json and the special tokens beside it.
#include "runtime/text/CtcVocabulary.h"

#include "runtime/base/Error.h"
#include "runtime/text/Normalizer.h"
#include "runtime/text/SpecialTokens.h"
#include "runtime/text/TokenizerSource.h"
#include "runtime/text/WordPiece.h"

#include <algorithm>

namespace kiln {

CtcVocabulary::CtcVocabulary(std::span<const TokenizerFile> files, std::string_view source) {
  try {
    read(files, source);
  } catch (const Json::exception &error) {
    throw damagedTokenizer(source, error);
  }
}

void CtcVocabulary::read(std::span<const TokenizerFile> files, std::string_view source) {
  auto parse = [&](std::string_view name) {
    auto file = std::ranges::find(files, name, &TokenizerFile::name);
    return file == files.end() ? Json::object()
                               : parseJson(file->contents, fmt::format("{}/{}", source, name));
  };
  Json config = parse("tokenizer_config.json"), tokens = parse("vocab.json");
  if (tokens.empty())
    throw badInput("'{}' has no vocab.json; name a folder that has with --tokenizer_name", source);
  if (!config.contains("added_tokens_decoder"))
    config.update(parse("special_tokens_map.json"));
  if (auto name = settingOr<std::string>(config, "tokenizer_class", "Wav2Vec2CTCTokenizer");
      name != "Wav2Vec2CTCTokenizer" && name != "Wav2Vec2Tokenizer")
    throw badInput(
        "the tokenizer of '{}' has the class '{:.80}', and Kiln needs Wav2Vec2CTCTokenizer", source,
        name);
  if (auto language = settingOr<std::string>(config, "target_lang", ""); !language.empty())
    tokens = Json(tokens.at(language));

  for (const Json &table : {tokens, parse("added_tokens.json")})
    for (const auto &entry : table.items())
      spellings.emplace(exactly<int32_t>(entry.value()), entry.key());
  Json added = settingOr(config, "added_tokens_decoder", Json::object());
  for (const auto &entry : added.items())
    spellings.emplace(exactly<int32_t>(Json::parse(entry.key())), spellingOfToken(entry.value()));
  blank = spellingOfToken(settingOr<Json>(config, "pad_token", "<pad>"));
  unknown = spellingOfToken(settingOr<Json>(config, "unk_token", "<unk>"));
  delimiter = spellingOfToken(settingOr<Json>(config, "word_delimiter_token", "|"));
  space = settingOr<std::string>(config, "replace_word_delimiter_char", " ");
  lowerCases = settingOr(config, "do_lower_case", false);
  cleansUpSpaces = settingOr(config, "clean_up_tokenization_spaces", false);
}

std::string CtcVocabulary::decode(std::span<const int32_t> frames) const {
  std::string text;
  std::string_view last = blank;
  for (int32_t id : frames) {
    auto known = spellings.find(id);
    std::string_view spelling = known == spellings.end() ? unknown : known->second;
    if (spelling != last && spelling != blank)
      text += spelling == delimiter ? space : spelling;
    last = spelling;
  }
  text = Normalizer{.lowerCase = lowerCases, .stripsLeft = true, .stripsRight = true}
             .normalize(text, 0)
             .text;
  return cleansUpSpaces ? cleanUpSpaces(text) : text;
}

} // namespace kiln
