// The stage of a tokenizer that cuts normalised text into the tokens of a vocabulary.
#pragma once

#include "runtime/text/Tokenizer.h"

namespace kiln {

/// WordPiece, byte-level BPE or Unigram, each with the splitting into words that goes with it.
class SubwordModel {
public:
  virtual ~SubwordModel() = default;

  /// Appends the tokens of `text`. `origins` holds the original code point of each of its bytes.
  virtual void tokenize(std::string_view text, std::span<const uint32_t> origins,
                        std::vector<Token> &tokens) const = 0;
};

} // namespace kiln
