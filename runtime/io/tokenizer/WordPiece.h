// BERT's subword model: a word is cut into the longest known pieces from left to right.
#pragma once

#include "runtime/io/tokenizer/SubwordModel.h"

namespace kiln {

class WordPiece final : public SubwordModel {
public:
  WordPiece(const Step &settings, Vocabulary vocabulary);

  void tokenize(const SplitText &text, TokenList &list) const override;

private:
  bool appendPieces(const SplitText &text, ByteRange word, TokenList &list) const;

  /// A word of more code points is unknown.
  size_t maxWordLength;
};

} // namespace kiln
