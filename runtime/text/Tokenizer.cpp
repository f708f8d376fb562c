// Chains the stages: added tokens, the normaliser, normalised added tokens, the subword model, and
// the template.
#include "runtime/text/Tokenizer.h"

#include "runtime/text/TokenizerRecipe.h"
#include "runtime/text/Utf8.h"

namespace kiln {

std::vector<TokenizerFile> collectTokenizerFiles(const TokenizerFileReader &read) {
  std::vector<TokenizerFile> files;
  auto collect = [&](std::string_view name) {
    std::optional<std::string> contents = read(name);
    if (contents)
      files.push_back({std::string(name), std::move(*contents)});
    return contents.has_value();
  };
  if (collect("tokenizer.json") || collect("vocab.txt"))
    for (auto *name : {"tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"})
      collect(name);
  return files;
}

struct Tokenizer::Stages : TokenizerRecipe {
  explicit Stages(TokenizerRecipe recipe) : TokenizerRecipe(std::move(recipe)) {
    for (AddedToken token : addedTokens) {
      if (token.normalized)
        token.content = normalizer.normalize(token.content, 0).text;
      AddedTokenMatcher &matcher = token.normalized ? normalizedMatcher : rawMatcher;
      matcher.add(std::move(token));
    }
  }

  void tokenizeNormalized(const NormalizedText &normalized, std::vector<Token> &tokens) const {
    std::string_view text = normalized.text;
    std::span origins = normalized.origins;
    for (auto [begin, end, id] : normalizedMatcher.split(text)) {
      if (id)
        tokens.push_back({*id, origins[begin], origins[end - 1] + 1});
      else
        model->tokenize(text.substr(begin, end - begin), origins.subspan(begin), tokens);
    }
  }

  AddedTokenMatcher rawMatcher, normalizedMatcher;
};

Tokenizer::Tokenizer(std::span<const TokenizerFile> files, std::string_view source)
    : stages(std::make_unique<Stages>(readTokenizerRecipe(files, source))) {}

Tokenizer::Tokenizer(Tokenizer &&) noexcept = default;
Tokenizer::~Tokenizer() = default;

std::vector<Token> Tokenizer::tokenize(std::string_view text) const {
  std::vector<Token> tokens;
  size_t counted = 0;
  uint32_t origin = 0;
  for (auto [begin, end, id] : stages->rawMatcher.split(text)) {
    origin += countCodePoints(text.substr(counted, begin - counted));
    counted = begin;
    std::string_view stretch = text.substr(begin, end - begin);
    if (id)
      tokens.push_back({*id, origin, origin + static_cast<uint32_t>(countCodePoints(stretch))});
    else
      stages->tokenizeNormalized(stages->normalizer.normalize(stretch, origin), tokens);
  }
  return tokens;
}

static Encoding fillTemplate(std::span<const TemplateItem> items, std::span<const Token> first,
                             std::span<const Token> second) {
  Encoding encoding;
  std::vector<Token> &tokens = encoding.tokens;
  tokens.reserve(items.size() + first.size() + second.size());
  for (const TemplateItem &item : items) {
    if (item.kind == TemplateItem::Special) {
      tokens.push_back({item.id});
    } else if (item.kind == TemplateItem::FirstText) {
      tokens.insert(tokens.end(), first.begin(), first.end());
    } else {
      encoding.secondStart = tokens.size();
      tokens.insert(tokens.end(), second.begin(), second.end());
    }
    encoding.types.resize(tokens.size(), item.type);
  }
  return encoding;
}

Encoding Tokenizer::encode(std::span<const Token> text) const {
  return fillTemplate(stages->single, text, {});
}

Encoding Tokenizer::encode(std::span<const Token> first, std::span<const Token> second) const {
  return fillTemplate(stages->pair, first, second);
}

uint32_t Tokenizer::singleOverhead() const { return stages->single.size() - 1; }

uint32_t Tokenizer::pairOverhead() const { return stages->pair.size() - 2; }

uint32_t Tokenizer::vocabularySize() const { return stages->vocabularySize; }

std::optional<int32_t> Tokenizer::maskId() const { return stages->maskId; }

bool Tokenizer::lowerCases() const { return stages->normalizer.lowerCase; }

} // namespace kiln
