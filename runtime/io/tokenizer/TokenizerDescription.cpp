// Finds the tokenizer's class, has it describe its stages, and reads the settings common to all
// classes.
#include "runtime/io/tokenizer/TokenizerDescription.h"

#include "runtime/base/Base64.h"
#include "runtime/io/tokenizer/SentencePiece.h"
#include "runtime/io/tokenizer/TokenizerClasses.h"
#include "runtime/io/tokenizer/Utf8.h"

#include <algorithm>

namespace kiln {

static const TokenizerClass &requireClass(const Json &file, const TokenizerSource &source) {
  constexpr std::string_view listed = "one of the classes that docs/tokenizers.md lists";
  if (source.find("config.json")) {
    Json model = source.parseObject("config.json");
    Json chosen = chooseTokenizerClass(file.value("tokenizer_class", Json()), model);
    const char *key = model["tokenizer_class"] == chosen ? "tokenizer_class" : "model_type";
    if (!chosen.is_string() || !TokenizerClass::find(chosen.get<std::string>()))
      throw badInput("{}: {} is {:.80}, and Kiln needs a tokenizer of {}",
                     source.pathOf("config.json"), key, model[key].dump(-1, ' ', true), listed);
  }
  Json choice = Json::object();
  for (const char *key : {"tokenizer_class", "auto_map"})
    if (file.contains(key))
      choice[key] = file[key];
  ConfigObject config(std::move(choice), source.pathOf("tokenizer_config.json"),
                      "tokenizers.config");
  if (const Json &map = config.at("auto_map"); map.is_array() || map.contains("AutoTokenizer"))
    throw config.invalidValue("auto_map",
                              "it to name no tokenizer: Kiln cannot run a model's own code");
  std::optional<std::string> name = config.find<std::string>("tokenizer_class");
  if (!name)
    throw config.invalidValue("tokenizer_class",
                              "a class such as \"BertTokenizer\", or a config.json "
                              "whose model_type implies one that it supports");
  if (const TokenizerClass *found = TokenizerClass::find(*name))
    return *found;
  throw config.invalidValue("tokenizer_class", listed);
}

static void readSentencePiece(std::string_view bytes, const TokenizerClass &kind,
                              TokenizerConfig &config, TokenizerDescription &description) {
  std::optional<SentencePieceFile> file = parseSentencePieceFile(bytes);
  if (!file || file->pieces.size() < kind.replacedPieces)
    throw badInput("{} is damaged; download or save it again", description.vocabulary.path);

  Pieces &pieces = description.vocabulary.pieces;
  std::string tokenTexts;
  std::vector<Vocabulary::Entry> entries;
  auto add = [&](std::string_view tokenText, double score) {
    entries.push_back({static_cast<uint32_t>(tokenTexts.size()),
                       static_cast<uint32_t>(tokenText.size()),
                       static_cast<int32_t>(entries.size())});
    tokenTexts += tokenText;
    pieces.scores.push_back(score);
  };
  for (auto [name, score] : kind.firstPieces)
    add(name.ends_with("_token") ? config.specialToken(name).value_or("") : name, score);
  for (const auto &piece : std::span(file->pieces).subspan(kind.replacedPieces))
    add(piece.tokenText, piece.score);
  if (kind.firstPieces.empty())
    description.vocabulary.unknownId = file->unknownId;
  else
    add(config.specialToken("mask_token").value_or(""), 0);
  pieces.vocabulary = {std::move(tokenTexts), std::move(entries)};

  if (!config->contains("extra_special_tokens")) {
    config.extraTokens.clear();
    for (const auto &piece : file->pieces)
      if (piece.isControl)
        config.extraTokens.emplace_back(toValidUtf8(piece.tokenText), description.vocabulary.path);
  }
  if (!file->charsMap.empty())
    description.normalizer = {
        {"type", "Precompiled"},
        {"precompiled_charsmap", encodeBase64(std::as_bytes(std::span(file->charsMap)))}};
}

static void adjustTokenFlags(TokenizerClass::TokenFlags flags, TokenizerConfig &config) {
  if (flags == TokenizerClass::TokenFlags::MaskStripsLeft)
    for (TokenEntry &entry : config.namedTokens)
      entry.token.stripsLeft |=
          entry.isPlain && entry.token.content == config.specialToken("mask_token");
  // A token that is listed again keeps its id, and takes the flags of the later entry.
  if (flags == TokenizerClass::TokenFlags::Cleared)
    for (const auto *entries : {&config.namedTokens, &config.extraTokens})
      for (const TokenEntry &entry : *entries)
        config.listedTokens.emplace_back(entry.token.content, config->source());
}

/// Returns the top-level steps of a normalizer, without expanding nested sequences.
static std::span<const Json> outerSteps(const Json &normalizer) {
  if (normalizer.contains("normalizers") && normalizer["normalizers"].is_array())
    return normalizer["normalizers"].get_ref<const Json::array_t &>();
  return {&normalizer, normalizer.is_null() ? 0U : 1U};
}

static const Json *findOuterStep(const Json &normalizer, const char *type) {
  for (const Json &step : outerSteps(normalizer))
    if (step.contains("type") && step["type"] == type)
      return &step;
  return nullptr;
}

static Side readSide(const ConfigObject &config, std::string_view key) {
  auto side = config.get<std::string>(key, "right");
  if (side != "right" && side != "left")
    throw config.invalidValue(key, R"("right" or "left")");
  return side == "right" ? Side::Right : Side::Left;
}

static std::optional<uint32_t> readMaxLength(const Json &config, std::string_view path) {
  const char *key = config.contains("model_max_length") ? "model_max_length" : "max_len";
  Json limit = config.value(key, Json());
  if (limit.is_null() || limit == Json{{"__float__", "Infinity"}})
    return std::nullopt;
  if (!limit.is_number())
    throw badInput("{}: {} is {:.80}, and Kiln needs a number", path, key, limit.dump());
  // No limit is written as a huge number, and by some tools as 0 or -1.
  return limit >= 1 && limit <= INT32_MAX ? std::optional<uint32_t>(limit) : std::nullopt;
}

std::optional<uint32_t> readModelMaxLength(std::span<const TokenizerFile> files) {
  constexpr std::string_view file = "tokenizer_config.json";
  return readMaxLength(TokenizerSource{files, "the tokenizer"}.parseObject(file), file);
}

static void readSettings(const TokenizerConfig &config, TokenizerDescription &description) {
  description.maskToken = config.specialToken("mask_token");
  description.unknownToken = config.specialToken("unk_token");
  description.endToken = config.specialToken("eos_token");
  // The tasks apply the limit, but an invalid one is rejected wherever the tokenizer is loaded.
  readMaxLength(config->json(), config->source());
  description.truncationSide = readSide(*config, "truncation_side");
  description.paddingSide = readSide(*config, "padding_side");
  auto inputs = config->get<std::vector<std::string>>("model_input_names", {});
  description.hasTypes = std::ranges::count(inputs, "token_type_ids") > 0;
  description.splitsSpecialTokens = config->get("split_special_tokens", false);
  description.cleansUpSpaces =
      config->get("clean_up_tokenization_spaces", false) &&
      (description.vocabulary.modelType != "BPE" ||
       config->get("clean_up_tokenization_spaces_for_bpe_even_though_it_will_corrupt_output",
                   false));
}

TokenizerDescription describeTokenizer(const TokenizerSource &source,
                                       const TokenizerOverrides &overrides) {
  TokenizerDescription description{readVocabularyFile(source)};
  const VocabularyFile &vocabulary = description.vocabulary;
  Json file = source.parseObject("tokenizer_config.json");
  const TokenizerClass &kind = requireClass(file, source);
  TokenizerConfig config(std::move(file), source, vocabulary, overrides.arguments,
                         fmt::format("tokenizers.{}", kind.table), kind.defaults());
  if (!kind.modelType.empty() && kind.modelType != vocabulary.modelType)
    throw config->invalidValue(
        "tokenizer_class",
        fmt::format("a class for the {} model of {}", vocabulary.modelType, vocabulary.path));
  if (!vocabulary.stages && !source.find(kind.vocabularyFile))
    throw config->invalidValue(
        "tokenizer_class",
        fmt::format("the class that reads {}, since there is no tokenizer.json", vocabulary.path));
  adjustTokenFlags(kind.tokenFlags, config);

  if (kind.modelType == "Unigram" && !vocabulary.stages)
    readSentencePiece(*source.find(kind.vocabularyFile), kind, config, description);
  else if (kind.modelType == "Unigram")
    if (const Json *map = findOuterStep(vocabulary.stages->at("normalizer"), "Precompiled"))
      description.normalizer = *map;
  kind.describeStages(config, description);
  description.added = {description.storedTokens, config, vocabulary};
  description.postProcessor = kind.describeTemplate(config, description);
  readSettings(config, description);

  if (overrides.lowerCases && !findOuterStep(description.normalizer, "Lowercase")) {
    Json steps = Json::array({{{"type", "Lowercase"}}});
    if (!description.normalizer.is_null())
      steps.push_back(std::move(description.normalizer));
    description.normalizer = {{"type", "Sequence"}, {"normalizers", std::move(steps)}};
  }
  return description;
}

} // namespace kiln
