// SentencePiece's Unigram model, which splits a word into the pieces with the highest total score.
#pragma once

#include "runtime/io/tokenizer/SubwordModel.h"

namespace kiln {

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

} // namespace kiln
