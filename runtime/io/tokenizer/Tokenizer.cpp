// Runs the stages in order: added tokens, the normalizer, normalised added tokens, the
// pre-tokenizer, the model, and the post-processor.
#include "runtime/io/tokenizer/Tokenizer.h"

#include "runtime/io/tokenizer/Detokenizer.h"
#include "runtime/io/tokenizer/Normalizer.h"
#include "runtime/io/tokenizer/PostProcessor.h"
#include "runtime/io/tokenizer/SubwordModel.h"
#include "runtime/io/tokenizer/TokenizerDescription.h"

#include <algorithm>
#include <utility>

namespace kiln {

struct Tokenizer::Stages {
  explicit Stages(TokenizerDescription described)
      : description(std::move(described)),
        normalizer(stepsOf(description.normalizer, "normalizer")),
        preTokenizer(stepsOf(description.preTokenizer, "pre_tokenizer")),
        wordPreTokenizer(stepsOf(description.wordPreTokenizer, "pre_tokenizer")),
        model(SubwordModel::create({description.model, "model", description.vocabulary.path},
                                   std::move(description.vocabulary.pieces),
                                   std::exchange(description.vocabulary.merges, {}))),
        postProcessor(stepsOf(description.postProcessor, "post_processor"), description.hasTypes),
        decoder(stepsOf(description.decoder, "decoder"), !description.decoder.is_null()),
        rawMatcher(description.splitsSpecialTokens),
        normalizedMatcher(description.splitsSpecialTokens),
        vocabularySize(model->vocabulary.idLimit()) {
    matchAddedTokens();
  }

  void matchAddedTokens() {
    rawMatcher = normalizedMatcher = AddedTokenMatcher(description.splitsSpecialTokens);
    for (AddedToken token : description.added.tokens()) {
      if (token.normalized) {
        AlignedText text(token.content, 0);
        normalizer.normalize(text);
        token.content = std::move(text.text);
      }
      vocabularySize = std::max<uint32_t>(vocabularySize, token.id + 1U);
      addedTokenTexts[token.id] = token.content;
      AddedTokenMatcher &matcher = token.normalized ? normalizedMatcher : rawMatcher;
      matcher.add(std::move(token));
    }
  }

  std::vector<Step> stepsOf(const Json &settings, std::string_view stage) const {
    return readSteps(settings, stage, description.vocabulary.path);
  }

  /// Adds the tokens that `matcher` finds, and passes each segment between them to `tokenizeRest`.
  static void splitAtAdded(AlignedText text, const AddedTokenMatcher &matcher, TokenList &list,
                           const auto &tokenizeRest) {
    std::vector<AddedTokenMatcher::Segment> segments = matcher.split(text.text);
    if (segments.size() == 1 && !segments.front().id)
      return tokenizeRest(std::move(text));
    for (auto [begin, end, id] : segments) {
      if (!id) {
        tokenizeRest(text.slice({begin, end}));
        continue;
      }
      list.add(*id, text, {begin, end}, /*inVocabulary=*/false);
      ++list.words;
    }
  }

  void tokenize(std::string_view text, const PreTokenizer &splitter, TokenList &list) const {
    list.vocabularyForSpaces = postProcessor.trimsOffsets() ? &model->vocabulary : nullptr;
    splitAtAdded({text, 0}, rawMatcher, list, [&](AlignedText raw) {
      normalizer.normalize(raw);
      splitAtAdded(std::move(raw), normalizedMatcher, list, [&](AlignedText normalized) {
        model->tokenize(splitter.split(std::move(normalized)), list);
      });
    });
  }

  TokenizerDescription description;
  Normalizer normalizer;
  PreTokenizer preTokenizer, wordPreTokenizer;
  std::unique_ptr<SubwordModel> model;
  PostProcessor postProcessor;
  Detokenizer decoder;
  AddedTokenMatcher rawMatcher, normalizedMatcher;
  /// A token that is matched after normalization is stored in its normalized form.
  std::unordered_map<int32_t, std::string> addedTokenTexts;
  uint32_t vocabularySize;
};

Tokenizer::Tokenizer(std::span<const TokenizerFile> files, std::string_view source,
                     const TokenizerOverrides &overrides)
    : stages(std::make_unique<Stages>(describeTokenizer({files, source}, overrides))) {
  for (const std::string &prefix : overrides.markers) {
    std::string marker = tokenToId(prefix) ? prefix : prefix.substr(0, prefix.find(' '));
    std::vector<Token> tokens = tokenize(marker);
    if (!tokenToId(marker) || (tokens.size() == 1 && idToToken(tokens[0].id) == marker))
      continue;
    stages->description.added.add({.content = marker, .special = true}, stages->model->vocabulary);
    stages->matchAddedTokens();
  }
}

Tokenizer::Tokenizer(Tokenizer &&) noexcept = default;
Tokenizer::~Tokenizer() = default;

std::vector<Token> Tokenizer::tokenize(std::string_view text) const {
  constexpr size_t usualTokenBytes = 4, maxReserved = 4096;
  TokenList list;
  list.tokens.reserve(std::min(text.size() / usualTokenBytes, maxReserved));
  stages->tokenize(text, stages->preTokenizer, list);
  return std::move(list.tokens);
}

std::vector<Token> Tokenizer::tokenizeStart(std::string_view text, size_t count) const {
  // Words are tokenized apart. The cut changes the last one, and an added token or a pattern that
  // spans the cut changes a few more.
  constexpr size_t generousTokenBytes = 8, spareWords = 64;
  for (size_t size = (count + 2 * spareWords) * generousTokenBytes; size < text.size() / 2;
       size *= 4) {
    size_t end = size;
    while (end > 0 && (text[end] & 0xC0) == 0x80)
      --end;
    std::vector<Token> tokens = tokenize(text.substr(0, end));
    if (tokens.size() > count &&
        std::cmp_greater(tokens.back().word - tokens[count].word, spareWords)) {
      tokens.resize(count + 1);
      return tokens;
    }
  }
  return tokenize(text);
}

std::vector<Token> Tokenizer::tokenizeWords(std::span<const std::string> words) const {
  bool addsSpaces = !stages->description.wordPreTokenizer.is_null();
  TokenList list;
  for (int32_t word = 0; word < std::ssize(words); ++word) {
    size_t first = list.tokens.size();
    stages->tokenize(words[word], addsSpaces ? stages->wordPreTokenizer : stages->preTokenizer,
                     list);
    for (Token &token : std::span(list.tokens).subspan(first)) {
      token.word = word;
      // The added prefix space is not part of the offsets, so it must not be trimmed from them.
      if (addsSpaces && token.begin == 0 && token.leadingSpaces == 1)
        token.leadingSpaces = 0;
    }
  }
  return std::move(list.tokens);
}

std::string Tokenizer::decode(std::span<const int32_t> ids, bool skipSpecial) const {
  std::vector<std::string> tokenTexts;
  for (int32_t id : ids) {
    std::string text = idToToken(id);
    const AddedToken *added = skipSpecial ? stages->description.added.find(text) : nullptr;
    if (!text.empty() && !(added && added->special))
      tokenTexts.push_back(std::move(text));
  }
  std::string text = stages->decoder.join(std::move(tokenTexts));
  return stages->description.cleansUpSpaces ? cleanUpSpaces(std::move(text)) : text;
}

std::string Tokenizer::join(std::span<const std::string> tokenTexts) const {
  return stages->decoder.join({tokenTexts.begin(), tokenTexts.end()});
}

std::string Tokenizer::idToToken(int32_t id) const {
  if (auto added = stages->addedTokenTexts.find(id); added != stages->addedTokenTexts.end())
    return added->second;
  return std::string(stages->model->vocabulary.idToToken(id));
}

std::optional<int32_t> Tokenizer::tokenToId(std::string_view tokenText) const {
  const AddedToken *added = stages->description.added.find(std::string(tokenText));
  return added ? added->id : stages->model->vocabulary.find(tokenText);
}

std::span<const Token> Tokenizer::truncate(std::span<const Token> tokens, size_t count) const {
  count = std::min(count, tokens.size());
  return truncationSide() == Side::Right ? tokens.first(count) : tokens.last(count);
}

Encoding Tokenizer::encode(std::span<const Token> text) const {
  return stages->postProcessor.encode(text);
}

Encoding Tokenizer::encode(std::span<const Token> first, std::span<const Token> second) const {
  return stages->postProcessor.encode(first, second);
}

uint32_t Tokenizer::numSpecialTokensSingle() const {
  return stages->postProcessor.numSpecialTokensSingle();
}

uint32_t Tokenizer::numSpecialTokensPair() const {
  return stages->postProcessor.numSpecialTokensPair();
}

uint32_t Tokenizer::vocabularySize() const { return stages->vocabularySize; }

std::optional<int32_t> Tokenizer::maskId() const {
  const std::optional<std::string> &token = stages->description.maskToken;
  return token ? tokenToId(*token) : std::nullopt;
}

std::optional<int32_t> Tokenizer::unknownId() const {
  const std::optional<std::string> &token = stages->description.unknownToken;
  return token ? tokenToId(*token) : std::nullopt;
}

std::optional<int32_t> Tokenizer::endId() const {
  const std::optional<std::string> &token = stages->description.endToken;
  return token ? tokenToId(*token) : std::nullopt;
}

Side Tokenizer::truncationSide() const { return stages->description.truncationSide; }

Side Tokenizer::paddingSide() const { return stages->description.paddingSide; }

bool Tokenizer::hasContinuingSubwordPrefix() const {
  return stages->model->hasContinuingSubwordPrefix();
}

bool Tokenizer::lowerCases() const { return stages->normalizer.lowerCases(); }

} // namespace kiln
