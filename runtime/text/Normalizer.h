// The clean-up of text, which remembers where each character came from.
#pragma once

#include "runtime/text/CharacterMap.h"

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kiln {

struct Normalizer {
  /// Deletes control characters and turns all whitespace into spaces.
  bool cleanText = false;
  /// Makes each CJK ideograph a word.
  bool spaceIdeographs = false;
  bool stripAccents = false;
  bool lowerCase = false;
  /// SentencePiece's replacements, which stand in for the steps above.
  std::optional<CharacterMap> map;
  /// Then whitespace is dropped at the ends, and runs of spaces become `spaceRun`, if it is given.
  bool stripsLeft = false, stripsRight = false;
  std::optional<std::string> spaceRun;

  /// `firstOrigin` is the index of `text`'s first code point.
  NormalizedText normalize(std::string_view text, uint32_t firstOrigin) const;
};

} // namespace kiln
