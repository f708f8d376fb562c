// SentencePiece's subword model: a word starts with "▁", and is cut into the pieces whose scores
// have the greatest sum.
#pragma once

#include "runtime/text/SubwordModel.h"

namespace kiln {

class Unigram final : public SubwordModel {
public:
  /// Which words get a "▁" if they have none.
  enum class Prefix { All, First, None };

  struct Settings {
    int32_t unknownId = 0;
    Prefix prefix = Prefix::All;
    /// All whitespace ends a word and is dropped. Otherwise each space becomes a "▁".
    bool dropsWhitespace = true;
  };

  /// `scores` has one for each id.
  Unigram(Vocabulary vocabulary, std::vector<double> scores, Settings settings);

  void tokenize(std::string_view text, std::span<const uint32_t> origins,
                TokenList &list) const override;
  std::string join(std::span<const std::string> spellings) const override;

private:
  /// The best way to spell a word up to some byte.
  struct Path {
    double score = 0;
    /// Its last piece.
    size_t begin = 0;
    int32_t id = -1;
  };

  void findBestPaths(std::string_view word, std::vector<Path> &paths) const;
  void appendWord(std::string_view word, std::span<const uint32_t> origins,
                  std::vector<Path> &paths, TokenList &list) const;

  std::vector<double> scores;
  Settings settings;
  double unknownScore;
};

} // namespace kiln
