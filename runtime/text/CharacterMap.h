// SentencePiece's table of replacements, such as NFKC, as its trainer compiled it.
#pragma once

#include <bitset>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kiln {

struct NormalizedText {
  std::string text;
  /// For each byte, the index of its code point in the original text.
  std::vector<uint32_t> origins;
};

class CharacterMap {
public:
  /// `compiled` is the size of a double-array trie, the trie, and the replacements that it points
  /// to. Nothing if it is too short for that.
  static std::optional<CharacterMap> parse(std::string_view compiled);

  /// `firstOrigin` is the index of `text`'s first code point.
  NormalizedText apply(std::string_view text, uint32_t firstOrigin) const;

private:
  /// The replacement of the shortest key that starts `text`.
  std::optional<std::string_view> find(std::string_view text) const;

  std::vector<uint32_t> units;
  /// Each ends with a zero byte.
  std::string replacements;
  /// The printable ASCII characters that are no key.
  std::bitset<256> plain;
};

} // namespace kiln
