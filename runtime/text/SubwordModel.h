// The stage of a tokenizer that cuts normalised text into the tokens of a vocabulary.
#pragma once

#include "runtime/text/Tokenizer.h"
#include "runtime/text/Vocabulary.h"

namespace kiln {

/// The tokens of one text so far.
struct TokenList {
  std::vector<Token> tokens;
  /// The number of words that are complete.
  int32_t words = 0;
  /// The text is a word from the middle of a sentence.
  bool followsSpace = false;

  /// Adds to the current word a token for the bytes from `begin` to `end`.
  void add(int32_t id, std::span<const uint32_t> origins, size_t begin, size_t end) {
    tokens.push_back({id, origins[begin], origins[end - 1] + 1, words});
  }
};

/// WordPiece, byte-level BPE or Unigram, each with the splitting into words that goes with it.
class SubwordModel {
public:
  explicit SubwordModel(Vocabulary vocabulary) : vocabulary(std::move(vocabulary)) {}
  virtual ~SubwordModel() = default;

  /// Appends the tokens of `text`. `origins` holds the original code point of each of its bytes.
  virtual void tokenize(std::string_view text, std::span<const uint32_t> origins,
                        TokenList &list) const = 0;

  /// The text that tokens of these spellings stand for.
  virtual std::string join(std::span<const std::string> spellings) const = 0;

  virtual bool marksContinuations() const { return false; }

  const Vocabulary vocabulary;
};

} // namespace kiln
