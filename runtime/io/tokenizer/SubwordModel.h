// The subword models, which split each word into vocabulary tokens: BPE, Unigram and WordPiece.
#pragma once

#include "runtime/io/tokenizer/JsonTables.h"
#include "runtime/io/tokenizer/PreTokenizer.h"
#include "runtime/io/tokenizer/Tokenizer.h"

namespace kiln {

/// Accumulates the tokens of one text.
struct TokenList {
  std::vector<Token> tokens;
  /// The number of words that are complete.
  int32_t words = 0;
  /// Set if the post-processor needs each token's leading and trailing spaces counted.
  const Vocabulary *vocabularyForSpaces = nullptr;

  /// Adds a token to the current word. Its text comes from the vocabulary if `inVocabulary`, and
  /// otherwise from the input.
  void add(int32_t id, const AlignedText &text, ByteRange range, bool inVocabulary = true) {
    tokens.push_back({id, text.origins[range.begin], text.origins[range.end - 1] + 1, words});
    if (vocabularyForSpaces)
      countSpaces(inVocabulary ? vocabularyForSpaces->idToToken(id) : text.view(range));
  }

  /// Counts the leading and trailing spaces of the last token.
  void countSpaces(std::string_view tokenText);
};

class SubwordModel {
public:
  /// `merges` is used only by BPE.
  static std::unique_ptr<SubwordModel> create(const Step &settings, Pieces pieces,
                                              const MergeList &merges);
  virtual ~SubwordModel() = default;

  virtual void tokenize(const SplitText &text, TokenList &list) const = 0;

  bool hasContinuingSubwordPrefix() const { return !prefix.empty(); }

  const Vocabulary vocabulary;

protected:
  SubwordModel(const Step &settings, Vocabulary vocabulary)
      : vocabulary(std::move(vocabulary)), source(settings.source()) {}

  /// Many vocabularies have no unknown token, which is an error only once a text needs it.
  int32_t requireUnknownId() const;

  /// `byte_fallback`: encodes text that is not in the vocabulary as tokens such as "<0x41>".
  void enableByteFallback();
  bool hasByteTokens(std::string_view bytes) const;
  int32_t idOfByte(char byte) const { return byteIds[static_cast<uint8_t>(byte)]; }

  /// `continuing_subword_prefix`.
  std::string prefix;
  std::optional<int32_t> unknownId;

private:
  std::string source;
  /// Empty without byte fallback, and -1 for a byte that has no token.
  std::vector<int32_t> byteIds;
};

} // namespace kiln
