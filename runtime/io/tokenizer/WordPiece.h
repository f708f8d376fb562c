// BERT's subword model, which greedily splits a word into the longest known pieces from left to
// right.
#pragma once

#include "runtime/io/tokenizer/SubwordModel.h"

namespace kiln {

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
