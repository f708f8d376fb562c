// Reads a tokenizer's files as `AutoTokenizer` does: by its class if that is known, and otherwise
// as tokenizer.json lists the stages.
#include "runtime/text/TokenizerRecipe.h"

#include "runtime/base/Error.h"
#include "runtime/text/SpecialTokens.h"
#include "runtime/text/TokenizerSource.h"

#include <algorithm>

namespace kiln {

void useBertTemplate(TokenizerRecipe &recipe, int32_t first, int32_t last) {
  using enum TemplateItem::Kind;
  recipe.pair = recipe.single = {{Special, 0, first}, {FirstText, 0}, {Special, 0, last}};
  recipe.pair.insert(recipe.pair.end(), {{SecondText, 1}, {Special, 1, last}});
}

void useRobertaTemplate(TokenizerRecipe &recipe, int32_t first, int32_t last) {
  using enum TemplateItem::Kind;
  recipe.pair = recipe.single = {{Special, 0, first}, {FirstText, 0}, {Special, 0, last}};
  recipe.pair.insert(recipe.pair.end(), {{Special, 0, last}, {SecondText, 0}, {Special, 0, last}});
}

static TokenizerRecipe readRecipe(TokenizerSource source) {
  std::optional<TokenizerRecipe> ofClass = recipeOfClass(source);
  if (!ofClass && source.pipeline.empty())
    source.refuse("class", source.className);
  TokenizerRecipe recipe = ofClass ? std::move(*ofClass) : recipeOfPipeline(source);
  const Json &config = source.config;
  if (settingOr(config, "split_special_tokens", false))
    source.refuse("setting", "split_special_tokens");

  // Every special token of the config is among the added ones.
  auto idOfSpecial = [&](const char *key, const char *usual) -> std::optional<int32_t> {
    std::string spelling = spellingOfToken(settingOr<Json>(config, key, usual));
    auto added = std::ranges::find(recipe.addedTokens, spelling, &AddedToken::content);
    return added != recipe.addedTokens.end() ? added->id : recipe.model->vocabulary.find(spelling);
  };
  bool isBert = source.model == "WordPiece";
  recipe.maskId = idOfSpecial("mask_token", isBert ? "[MASK]" : "<mask>");
  recipe.unknownId = idOfSpecial("unk_token", isBert ? "[UNK]" : "<unk>");
  // A huge number stands for no limit.
  if (double length = settingOr(config, "model_max_length", 0.0); length >= 1 && length < 1e9)
    recipe.maxLength = static_cast<uint32_t>(length);
  recipe.cleansUpSpaces =
      source.model != "BPE" && settingOr(config, "clean_up_tokenization_spaces", false);
  recipe.vocabularySize = recipe.model->vocabulary.idLimit();
  for (const AddedToken &token : recipe.addedTokens)
    recipe.vocabularySize = std::max<uint32_t>(recipe.vocabularySize, token.id + 1U);
  return recipe;
}

TokenizerRecipe readTokenizerRecipe(std::span<const TokenizerFile> files, std::string_view source) {
  try {
    return readRecipe({files, source});
  } catch (const Json::exception &error) {
    throw damagedTokenizer(source, error);
  }
}

} // namespace kiln
