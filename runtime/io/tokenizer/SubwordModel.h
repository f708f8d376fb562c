// The subword models, which split each word into vocabulary tokens: BPE, Unigram and WordPiece.
#pragma once

#include "runtime/io/tokenizer/PreTokenizer.h"
#include "runtime/io/tokenizer/Tokenizer.h"
#include "runtime/io/tokenizer/Vocabulary.h"

#include <array>
#include <atomic>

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

/// Byte-pair encoding, the subword model of RoBERTa and GPT-2. A word starts as characters, and
/// adjacent symbols are merged in the order in which the merges were learned.
class BpeModel final : public SubwordModel {
public:
  BpeModel(const Step &settings, Vocabulary vocabulary, const MergeList &merges);

  void tokenize(const SplitText &text, TokenList &list) const override;

private:
  struct Merge {
    int32_t left, right, merged;
  };
  struct Scratch;

  void readMerges(const Step &settings, const MergeList &list);
  size_t slotOf(int32_t left, int32_t right) const;
  /// Returns the id of the character at `begin`, with any prefix or suffix, or -1. Advances `end`
  /// past it.
  int32_t findCharacter(std::string_view word, size_t begin, size_t &end) const;
  void splitIntoSymbols(std::string_view word, Scratch &scratch) const;
  void mergeSymbols(Scratch &scratch) const;

  std::vector<Merge> merges;
  /// Open addressing, at most half full: an index into `merges` plus one, or zero.
  std::vector<uint32_t> slots;
  /// Caches, by id, whether merging the token's own text is known to give that token. Most words
  /// are single tokens, but some tokens cannot be reached by merging. Shared between threads.
  mutable std::vector<std::atomic<bool>> mergesToItself;
  /// The ids of the lowest code points, which include the byte-level alphabet, or -1.
  std::array<int32_t, 0x144> characterIds;
  /// `end_of_word_suffix`.
  std::string suffix;
  bool dropsUnknown = true, fusesUnknown, ignoresMerges;
};

/// SentencePiece's Unigram model, which splits a word into the pieces with the highest total score.
class Unigram final : public SubwordModel {
public:
  Unigram(const Step &settings, Pieces pieces);

  void tokenize(const SplitText &text, TokenList &list) const override;

private:
  /// The best segmentation of a word up to some byte.
  struct Path {
    double score = 0;
    /// Its last piece.
    size_t begin = 0;
    int32_t id = -1;
  };

  void findBestPaths(std::string_view word, std::vector<Path> &paths) const;
  void appendUnknown(const SplitText &text, ByteRange range, TokenList &list) const;

  std::vector<double> scores;
  double unknownScore;
  /// The id that a path uses for an unknown character: that of the unknown token, if there is one.
  int32_t unknownPiece;
};

/// BERT's subword model, which greedily splits a word into the longest known pieces from left to
/// right.
class WordPiece final : public SubwordModel {
public:
  WordPiece(const Step &settings, Vocabulary vocabulary);

  void tokenize(const SplitText &text, TokenList &list) const override;

private:
  bool appendPieces(const SplitText &text, ByteRange word, TokenList &list) const;

  /// A word with more code points than this becomes the unknown token.
  size_t maxWordLength;
};

} // namespace kiln
