// Reads a tokenizer's files as `AutoTokenizer` does. BERT's tokenizer classes take only the
// vocabulary from tokenizer.json and the rest from tokenizer_config.json; other classes take all
// from tokenizer.json.
#include "runtime/text/TokenizerRecipe.h"

#include "runtime/base/Error.h"
#include "runtime/base/Json.h"
#include "runtime/text/SpecialTokens.h"
#include "runtime/text/WordPiece.h"

#include <algorithm>

namespace kiln {
namespace {

bool isBertClass(std::string_view name) {
  if (name.ends_with("Fast"))
    name.remove_suffix(4);
  constexpr std::string_view classes[] = {"BertTokenizer",       "DistilBertTokenizer",
                                          "ElectraTokenizer",    "ConvBertTokenizer",
                                          "MobileBertTokenizer", "SqueezeBertTokenizer"};
  return std::ranges::count(classes, name) > 0;
}

/// `object[key]`, or `fallback` if that is absent or null.
template <typename T>
T settingOr(const Json &object, const char *key, T fallback) {
  auto found = object.find(key);
  if (found == object.end() || found->is_null())
    return fallback;
  return found->template get<T>();
}

class RecipeReader {
public:
  RecipeReader(std::span<const TokenizerFile> files, std::string_view source)
      : files(files), source(source) {}

  TokenizerRecipe read() {
    config = parseFile("tokenizer_config.json");
    if (!config.contains("added_tokens_decoder"))
      config.update(parseFile("special_tokens_map.json"));
    readVocabulary();
    auto className = settingOr<std::string>(config, "tokenizer_class", "BertTokenizer");
    if (contentsOf("tokenizer.json") && (config.empty() || !isBertClass(className)))
      readStagesFromPipeline();
    else if (isBertClass(className))
      readStagesFromConfig();
    else
      refuse("class", className);
    if (settingOr(config, "split_special_tokens", false))
      refuse("setting", "split_special_tokens");

    if (!config.value("mask_token", Json()).is_null())
      recipe.maskId = idOfSpecial("mask_token");
    else if (isBertClass(className))
      recipe.maskId = vocabulary.find("[MASK]");
    recipe.vocabularySize = vocabulary.idLimit();
    for (const AddedToken &token : recipe.addedTokens)
      recipe.vocabularySize = std::max<uint32_t>(recipe.vocabularySize, token.id + 1U);
    recipe.model = std::make_unique<WordPiece>(std::move(vocabulary), std::move(wordPiece));
    return std::move(recipe);
  }

private:
  [[noreturn]] void refuse(std::string_view part, std::string_view name) const {
    throw badInput("the tokenizer of '{}' has the {} '{:.80}', which Kiln does not support; use a "
                   "checkpoint with BERT's WordPiece tokenizer",
                   source, part, name);
  }

  const std::string *contentsOf(std::string_view name) const {
    auto found = std::ranges::find(files, name, &TokenizerFile::name);
    return found == files.end() ? nullptr : &found->contents;
  }

  Json parseObject(std::string_view text, std::string_view name) const {
    Json object = parseJson(text, fmt::format("{}/{}", source, name));
    if (!object.is_object())
      throw badInput("{}/{}: expected a JSON object", source, name);
    return object;
  }

  Json parseFile(std::string_view name) const {
    return contentsOf(name) ? parseObject(*contentsOf(name), name) : Json::object();
  }

  void readVocabulary() {
    if (const std::string *original = contentsOf("tokenizer.json")) {
      std::string text = *original;
      std::optional<Vocabulary> extracted = extractVocabulary(text);
      // A mistake is looked for in the original, whose line numbers the user sees.
      pipeline = parseObject(extracted && Json::accept(text) ? text : *original, "tokenizer.json");
      const Json &model = pipeline.at("model");
      // Old files give no type.
      std::string guess = model.contains("merges")   ? "BPE"
                          : model.contains("unk_id") ? "Unigram"
                                                     : "WordPiece";
      if (std::string type = settingOr(model, "type", guess); type != "WordPiece")
        refuse("model", type);
      if (!extracted || !model.at("vocab").empty())
        throw badInput("{}/tokenizer.json: model.vocab must map tokens to ids", source);
      vocabulary = std::move(*extracted);
    } else if (const std::string *lines = contentsOf("vocab.txt")) {
      if (lines->find('\0') != std::string::npos)
        throw badInput("{}/vocab.txt is not UTF-8 text; save it as UTF-8", source);
      vocabulary = parseVocabularyLines(*lines);
    } else {
      throw badInput("'{}' has no WordPiece tokenizer (tokenizer.json or vocab.txt); name one with "
                     "--tokenizer_name",
                     source);
    }
  }

  int32_t idInVocabulary(const std::string &spelling) const {
    if (std::optional<int32_t> id = vocabulary.find(spelling))
      return *id;
    throw badInput("the vocabulary of '{}' lacks the token '{:.80}'", source, spelling);
  }

  int32_t idOfSpecial(const char *key) const {
    std::string spelling = spellingOfToken(config.at(key));
    auto added = std::ranges::find(recipe.addedTokens, spelling, &AddedToken::content);
    return added != recipe.addedTokens.end() ? added->id : idInVocabulary(spelling);
  }

  void readStagesFromConfig() {
    for (auto [key, spelling] : {std::pair{"unk_token", "[UNK]"},
                                 {"sep_token", "[SEP]"},
                                 {"pad_token", "[PAD]"},
                                 {"cls_token", "[CLS]"},
                                 {"mask_token", "[MASK]"}})
      config.emplace(key, spelling);
    bool lowerCase = settingOr(config, "do_lower_case", true);
    recipe.normalizer = {true, settingOr(config, "tokenize_chinese_chars", true),
                         settingOr(config, "strip_accents", lowerCase), lowerCase};
    recipe.addedTokens =
        readAddedTokens(config, parseFile("added_tokens.json"), pipeline, vocabulary);
    wordPiece.unknownId = idInVocabulary(spellingOfToken(config.at("unk_token")));
    useBertTemplate(idOfSpecial("cls_token"), idOfSpecial("sep_token"));
  }

  void readStagesFromPipeline() {
    auto typeOf = [&](const char *stage) {
      return settingOr<std::string>(pipeline[stage], "type", "none");
    };
    if (typeOf("normalizer") == "BertNormalizer") {
      const Json &steps = pipeline["normalizer"];
      bool lowerCase = settingOr(steps, "lowercase", true);
      recipe.normalizer = {settingOr(steps, "clean_text", true),
                           settingOr(steps, "handle_chinese_chars", true),
                           settingOr(steps, "strip_accents", lowerCase), lowerCase};
    } else if (typeOf("normalizer") != "none") {
      refuse("normalizer", typeOf("normalizer"));
    }
    if (typeOf("pre_tokenizer") != "BertPreTokenizer")
      refuse("pre-tokenizer", typeOf("pre_tokenizer"));

    const Json &model = pipeline["model"];
    wordPiece = {idInVocabulary(model.at("unk_token").get<std::string>()),
                 settingOr(model, "continuing_subword_prefix", wordPiece.continuationPrefix),
                 settingOr(model, "max_input_chars_per_word", wordPiece.maxWordLength)};
    config.erase("added_tokens_decoder");
    recipe.addedTokens = readAddedTokens(config, Json::object(), pipeline, vocabulary);

    const Json &processor = pipeline["post_processor"];
    if (typeOf("post_processor") == "BertProcessing") {
      useBertTemplate(processor.at("cls").at(1), processor.at("sep").at(1));
    } else if (typeOf("post_processor") == "TemplateProcessing") {
      recipe.single = readTemplate(processor, "single", 0);
      recipe.pair = readTemplate(processor, "pair", 1);
    } else {
      refuse("post-processor", typeOf("post_processor"));
    }
  }

  void useBertTemplate(int32_t cls, int32_t sep) {
    using enum TemplateItem::Kind;
    recipe.single = {{Special, 0, cls}, {FirstText, 0}, {Special, 0, sep}};
    recipe.pair = recipe.single;
    recipe.pair.insert(recipe.pair.end(), {{SecondText, 1}, {Special, 1, sep}});
  }

  std::vector<TemplateItem> readTemplate(const Json &processor, const char *name,
                                         int secondTexts) const {
    using enum TemplateItem::Kind;
    std::vector<TemplateItem> items;
    for (const Json &step : processor.at(name)) {
      if (step.contains("Sequence")) {
        const Json &text = step["Sequence"];
        items.push_back({text.at("id") == "A" ? FirstText : SecondText, text.at("type_id")});
        continue;
      }
      const Json &token = step.at("SpecialToken");
      auto spelling = token.at("id").get<std::string>();
      for (const Json &id : processor.at("special_tokens").at(spelling).at("ids"))
        items.push_back({Special, token.at("type_id"), id});
    }
    if (std::ranges::count(items, FirstText, &TemplateItem::kind) != 1 ||
        std::ranges::count(items, SecondText, &TemplateItem::kind) != secondTexts)
      throw badInput("{}/tokenizer.json: the '{}' template must hold each text once", source, name);
    return items;
  }

  std::span<const TokenizerFile> files;
  std::string_view source;
  Json config, pipeline = Json::object();
  Vocabulary vocabulary;
  WordPiece::Settings wordPiece;
  TokenizerRecipe recipe;
};

} // namespace

TokenizerRecipe readTokenizerRecipe(std::span<const TokenizerFile> files, std::string_view source) {
  try {
    return RecipeReader(files, source).read();
  } catch (const Json::exception &error) {
    std::string_view reason = error.what();
    throw badInput("the tokenizer files of '{}' are damaged: {:.200}; download or save them again",
                   source, reason.substr(reason.find("] ") + 2));
  }
}

} // namespace kiln
