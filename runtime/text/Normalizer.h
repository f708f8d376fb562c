// BERT's clean-up of text, which remembers where each character came from.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace kiln {

struct NormalizedText {
  std::string text;
  /// For each byte, the index of its code point in the original text.
  std::vector<uint32_t> origins;
};

struct Normalizer {
  /// Deletes control characters and turns all whitespace into spaces.
  bool cleanText = false;
  /// Makes each CJK ideograph a word.
  bool spaceIdeographs = false;
  bool stripAccents = false;
  bool lowerCase = false;

  /// `firstOrigin` is the index of `text`'s first code point.
  NormalizedText normalize(std::string_view text, uint32_t firstOrigin) const;
};

} // namespace kiln
