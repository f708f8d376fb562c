// Chains the stages: added tokens, the normaliser, normalised added tokens, the subword model, and
// the template.
#include "runtime/text/Tokenizer.h"

#include "runtime/base/Json.h"
#include "runtime/text/TokenizerRecipe.h"
#include "runtime/text/Unicode.h"
#include "runtime/text/Utf8.h"
#include "runtime/text/WordPiece.h"

#include <algorithm>
#include <unordered_map>

namespace kiln {

/// The number of spaces that start a token's text and that end it, byte-level ones included.
static std::pair<uint32_t, uint32_t> countOuterSpaces(std::string_view text) {
  uint32_t leading = 0, trailing = 0, count = 0;
  for (size_t position = 0; position < text.size(); ++count) {
    char32_t code = readCodePoint(text, position);
    bool isSpace = code == U'Ġ' || ((code <= ' ' || code > '~') && isWhitespace(code));
    leading += isSpace && leading == count;
    trailing = isSpace ? trailing + 1 : 0;
  }
  return {leading, trailing};
}

struct Tokenizer::Stages : TokenizerRecipe {
  explicit Stages(TokenizerRecipe recipe) : TokenizerRecipe(std::move(recipe)) {
    for (const AddedToken &original : addedTokens) {
      addedById[original.id] = &original;
      AddedToken token = original;
      if (token.normalized)
        token.content = normalizer.normalize(token.content, 0).text;
      AddedTokenMatcher &matcher = token.normalized ? normalizedMatcher : rawMatcher;
      matcher.add(std::move(token));
    }
  }

  /// A first token keeps a single space, which may be the one that was put before the text.
  void trim(TokenList &list, size_t index, std::string_view text) const {
    Token &token = list.tokens[index];
    auto [leading, trailing] = countOuterSpaces(text);
    bool keepsSpace = keepsPrefixSpace && leading == 1 && (index == 0 || token.begin == 0);
    if (!keepsSpace)
      token.begin = std::min(token.begin + leading, token.end);
    if (token.end >= trailing)
      token.end = std::max(token.end - trailing, token.begin);
  }

  void addWhole(Token token, std::string_view text, TokenList &list) const {
    token.word = list.words++;
    list.tokens.push_back(token);
    if (trimsOffsets)
      trim(list, list.tokens.size() - 1, text);
  }

  void tokenizeNormalized(const NormalizedText &normalized, TokenList &list) const {
    std::span origins = normalized.origins;
    for (auto [begin, end, id] : normalizedMatcher.split(normalized.text)) {
      std::string_view stretch = std::string_view(normalized.text).substr(begin, end - begin);
      if (id) {
        addWhole({*id, origins[begin], origins[end - 1] + 1}, stretch, list);
        continue;
      }
      size_t index = list.tokens.size();
      model->tokenize(stretch, origins.subspan(begin, end - begin), list);
      for (; trimsOffsets && index < list.tokens.size(); ++index)
        trim(list, index, model->vocabulary.spellingOf(list.tokens[index].id));
    }
  }

  void tokenize(std::string_view text, TokenList &list) const {
    size_t counted = 0;
    uint32_t origin = 0;
    for (auto [begin, end, id] : rawMatcher.split(text)) {
      origin += countCodePoints(text.substr(counted, begin - counted));
      counted = begin;
      std::string_view stretch = text.substr(begin, end - begin);
      if (id)
        addWhole({*id, origin, origin + static_cast<uint32_t>(countCodePoints(stretch))}, stretch,
                 list);
      else
        tokenizeNormalized(normalizer.normalize(stretch, origin), list);
    }
  }

  AddedTokenMatcher rawMatcher, normalizedMatcher;
  std::unordered_map<int32_t, const AddedToken *> addedById;
};

Tokenizer::Tokenizer(std::span<const TokenizerFile> files, std::string_view source,
                     const TokenizerOverrides &overrides) {
  std::vector<TokenizerFile> changed;
  if (!overrides.arguments.empty()) {
    changed.assign(files.begin(), files.end());
    auto config = std::ranges::find(changed, "tokenizer_config.json", &TokenizerFile::name);
    if (config == changed.end())
      config = changed.insert(config, {"tokenizer_config.json", "{}"});
    Json settings = parseJson(config->contents, source);
    settings.update(parseJson(overrides.arguments, source));
    config->contents = settings.dump();
    files = changed;
  }
  TokenizerRecipe recipe = readTokenizerRecipe(files, source);
  recipe.normalizer.lowerCase |= overrides.lowerCases;
  stages = std::make_unique<Stages>(std::move(recipe));
}

Tokenizer::Tokenizer(Tokenizer &&) noexcept = default;
Tokenizer::~Tokenizer() = default;

std::vector<Token> Tokenizer::tokenize(std::string_view text) const {
  TokenList list;
  stages->tokenize(text, list);
  return std::move(list.tokens);
}

std::vector<Token> Tokenizer::tokenizeWords(std::span<const std::string> words) const {
  TokenList list{.followsSpace = true};
  for (int32_t word = 0; word < std::ssize(words); ++word) {
    size_t index = list.tokens.size();
    stages->tokenize(words[word], list);
    for (; index < list.tokens.size(); ++index)
      list.tokens[index].word = word;
  }
  return std::move(list.tokens);
}

std::string Tokenizer::decode(std::span<const int32_t> ids, bool skipSpecial) const {
  std::vector<std::string> spellings;
  for (int32_t id : ids) {
    auto added = stages->addedById.find(id);
    bool skipped = skipSpecial && added != stages->addedById.end() && added->second->special;
    if (std::string text = spelling(id); !skipped && !text.empty())
      spellings.push_back(std::move(text));
  }
  return stages->cleansUpSpaces ? cleanUpSpaces(join(spellings)) : join(spellings);
}

std::string Tokenizer::join(std::span<const std::string> spellings) const {
  return stages->model->join(spellings);
}

std::string Tokenizer::spelling(int32_t id) const {
  if (auto added = stages->addedById.find(id); added != stages->addedById.end())
    return added->second->content;
  return std::string(stages->model->vocabulary.spellingOf(id));
}

std::optional<int32_t> Tokenizer::idOf(std::string_view spelling) const {
  auto added = std::ranges::find(stages->addedTokens, spelling, &AddedToken::content);
  return added != stages->addedTokens.end() ? added->id : stages->model->vocabulary.find(spelling);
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

std::optional<int32_t> Tokenizer::unknownId() const { return stages->unknownId; }

std::optional<uint32_t> Tokenizer::maxLength() const { return stages->maxLength; }

bool Tokenizer::marksContinuations() const { return stages->model->marksContinuations(); }

bool Tokenizer::lowerCases() const { return stages->normalizer.lowerCase; }

} // namespace kiln
