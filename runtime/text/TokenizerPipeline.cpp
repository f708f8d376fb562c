// The stages as tokenizer.json lists them, which is how the generic tokenizer class takes them.
#include "runtime/base/Error.h"
#include "runtime/text/SpecialTokens.h"
#include "runtime/text/TokenizerRecipe.h"
#include "runtime/text/TokenizerSource.h"
#include "runtime/text/Unigram.h"
#include "runtime/text/WordPiece.h"

#include <algorithm>

namespace kiln {

static std::string typesOfSteps(std::span<const Json> steps) {
  std::string types;
  for (const Json &step : steps)
    types += (types.empty() ? "" : " + ") + step.at("type").get<std::string>();
  return types.empty() ? "none" : types;
}

static Normalizer readNormalizer(const TokenizerSource &source) {
  std::vector<Json> steps = source.stepsOf("normalizer");
  Normalizer normalizer;
  auto step = steps.begin();
  auto take = [&](const char *type) {
    return step != steps.end() && step->at("type") == type ? &*step++ : nullptr;
  };
  if (const Json *bert = take("BertNormalizer")) {
    bool lowerCase = settingOr(*bert, "lowercase", true);
    normalizer = {settingOr(*bert, "clean_text", true),
                  settingOr(*bert, "handle_chinese_chars", true),
                  settingOr(*bert, "strip_accents", lowerCase), lowerCase};
  } else if (take("Lowercase")) {
    normalizer.lowerCase = true;
  } else if (take("Precompiled")) {
    normalizer.map = source.characterMap();
  }
  if (const Json *strip = take("Strip")) {
    normalizer.stripsLeft = strip->at("strip_left");
    normalizer.stripsRight = strip->at("strip_right");
  }
  if (step != steps.end() && step->value("pattern", Json()) == Json{{"Regex", " {2,}"}})
    normalizer.spaceRun = (step++)->at("content");
  if (step != steps.end())
    source.refuse("normalizer", typesOfSteps(steps));
  return normalizer;
}

static std::unique_ptr<SubwordModel> readUnigram(TokenizerSource &source, const Json &metaspace,
                                                 bool dropsWhitespace) {
  if (metaspace.at("replacement") != "▁" || !settingOr(metaspace, "split", true))
    source.refuse("pre-tokenizer", metaspace.dump());
  auto scheme =
      settingOr<std::string>(metaspace, "prepend_scheme",
                             settingOr(metaspace, "add_prefix_space", true) ? "always" : "never");
  Unigram::Settings settings{source.pipeline["model"].at("unk_id"),
                             scheme == "always"  ? Unigram::Prefix::All
                             : scheme == "first" ? Unigram::Prefix::First
                                                 : Unigram::Prefix::None,
                             dropsWhitespace};
  if (static_cast<size_t>(settings.unknownId) >= source.pieces.scores.size())
    throw badInput("{}/tokenizer.json: model.unk_id is no token's id", source.name);
  return std::make_unique<Unigram>(std::move(source.pieces.vocabulary),
                                   std::move(source.pieces.scores), settings);
}

static std::unique_ptr<SubwordModel> readSubwordModel(TokenizerSource &source) {
  const Json &model = source.pipeline["model"];
  std::vector<Json> steps = source.stepsOf("pre_tokenizer");
  std::string types = typesOfSteps(steps);
  if (source.model == "WordPiece" && types == "BertPreTokenizer") {
    WordPiece::Settings settings{source.idOf(model.at("unk_token"))};
    settings.continuationPrefix =
        settingOr(model, "continuing_subword_prefix", settings.continuationPrefix);
    settings.maxWordLength = settingOr(model, "max_input_chars_per_word", settings.maxWordLength);
    return std::make_unique<WordPiece>(std::move(source.pieces.vocabulary), std::move(settings));
  }
  for (const char *key : {"byte_fallback", "ignore_merges", "dropout", "continuing_subword_prefix",
                          "end_of_word_suffix"})
    if (Json value = model.value(key, Json()); source.model != "WordPiece" && !value.is_null() &&
                                               value != Json(false) && value != Json(""))
      source.refuse("setting", key);
  if (source.model == "Unigram" && (types == "Metaspace" || types == "WhitespaceSplit + Metaspace"))
    return readUnigram(source, steps.back(), steps.size() == 2);
  if (source.model != "BPE" || types != "ByteLevel" || !settingOr(steps[0], "use_regex", true))
    source.refuse("pre-tokenizer", types);
  std::vector<Merge> merges = source.resolveMerges();
  return std::make_unique<BytePairs>(std::move(source.pieces.vocabulary), std::move(merges),
                                     steps[0].at("add_prefix_space"));
}

static std::vector<TemplateItem> readTemplate(const Json &processor, const char *name,
                                              int secondTexts, std::string_view source) {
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

static void readPostProcessor(const TokenizerSource &source, TokenizerRecipe &recipe) {
  std::vector<Json> steps = source.stepsOf("post_processor");
  for (const Json &step : steps) {
    const Json &type = step.at("type");
    if (type == "ByteLevel" || type == "RobertaProcessing") {
      recipe.trimsOffsets = settingOr(step, "trim_offsets", true);
      recipe.keepsPrefixSpace = settingOr(step, "add_prefix_space", true);
    }
    if (type == "BertProcessing" || type == "RobertaProcessing") {
      auto use = type == "BertProcessing" ? useBertTemplate : useRobertaTemplate;
      use(recipe, step.at("cls").at(1), step.at("sep").at(1));
    } else if (type == "TemplateProcessing") {
      recipe.single = readTemplate(step, "single", 0, source.name);
      recipe.pair = readTemplate(step, "pair", 1, source.name);
    }
  }
  if (recipe.single.empty())
    source.refuse("post-processor", typesOfSteps(steps));
}

TokenizerRecipe recipeOfPipeline(TokenizerSource &source) {
  TokenizerRecipe recipe{readNormalizer(source)};
  source.config.erase("added_tokens_decoder");
  recipe.addedTokens =
      readAddedTokens(source.config, Json::object(), source.pipeline, source.pieces.vocabulary);
  recipe.model = readSubwordModel(source);
  readPostProcessor(source, recipe);
  return recipe;
}

} // namespace kiln
