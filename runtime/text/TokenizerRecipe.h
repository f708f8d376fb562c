// The stages of a tokenizer, as a checkpoint's files describe them.
#pragma once

#include "runtime/text/AddedTokens.h"
#include "runtime/text/Normalizer.h"
#include "runtime/text/SubwordModel.h"

namespace kiln {

/// A step of the template that surrounds one text or two with special tokens.
struct TemplateItem {
  enum Kind : uint8_t { Special, FirstText, SecondText };
  Kind kind;
  int32_t type;
  int32_t id = 0;
};

struct TokenizerRecipe {
  Normalizer normalizer;
  std::unique_ptr<SubwordModel> model;
  std::vector<AddedToken> addedTokens;
  std::vector<TemplateItem> single, pair;
  uint32_t vocabularySize = 0;
  std::optional<int32_t> maskId, unknownId;
  std::optional<uint32_t> maxLength;
  /// Offsets leave out a token's spaces, or all but the one before the first word.
  bool trimsOffsets = false, keepsPrefixSpace = false;
  /// Decoding takes out the spaces before punctuation.
  bool cleansUpSpaces = false;
};

class TokenizerSource;

/// The stages that the tokenizer's class in `transformers` builds around the files' vocabulary.
/// Nothing for a class that is not one of those.
std::optional<TokenizerRecipe> recipeOfClass(TokenizerSource &source);

/// The stages that tokenizer.json lists.
TokenizerRecipe recipeOfPipeline(TokenizerSource &source);

/// `first A last`, and for a pair `B last` after it as BERT has it, or `last B last` as RoBERTa
/// does.
void useBertTemplate(TokenizerRecipe &recipe, int32_t first, int32_t last);
void useRobertaTemplate(TokenizerRecipe &recipe, int32_t first, int32_t last);

TokenizerRecipe readTokenizerRecipe(std::span<const TokenizerFile> files, std::string_view source);

} // namespace kiln
