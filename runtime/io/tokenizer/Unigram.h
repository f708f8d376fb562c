// SentencePiece's subword model: a word is cut into the pieces whose scores have the greatest sum.
#pragma once

#include "runtime/io/tokenizer/SubwordModel.h"

namespace kiln {

class Unigram final : public SubwordModel {
public:
  Unigram(const Step &settings, Pieces pieces);

  void tokenize(const SplitText &text, TokenList &list) const override;

private:
  /// The best way to spell a word up to some byte.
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
  /// What a path has for an unknown character: the unknown token's id, if there is one.
  int32_t unknownPiece;
};

} // namespace kiln
