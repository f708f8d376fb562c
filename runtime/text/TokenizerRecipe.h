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
  std::optional<int32_t> maskId;
};

TokenizerRecipe readTokenizerRecipe(std::span<const TokenizerFile> files, std::string_view source);

} // namespace kiln
