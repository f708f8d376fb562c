// SentencePiece's table of replacements, such as NFKC, as its trainer compiled it.
#pragma once

#include "runtime/io/tokenizer/AlignedText.h"

#include <optional>

namespace kiln {

class CharacterMap {
public:
  /// `compiled` is the size of a double-array trie, the trie, and the replacements that it points
  /// to. Nothing if it is too short for that.
  static std::optional<CharacterMap> parse(std::string_view compiled);

  void operator()(AlignedText &text) const;

private:
  /// The replacement of the shortest key that starts `text`.
  std::optional<std::string_view> find(std::string_view text) const;
  bool replaceInSegment(std::string_view segment, std::vector<Change> &changes) const;

  std::vector<uint32_t> units;
  /// Each ends with a zero byte.
  std::string replacements;
  /// Some printable ASCII character is a key.
  bool touchesAscii = false;
};

} // namespace kiln
