// SentencePiece's `precompiled_charsmap`: a compiled table of replacements, such as NFKC.
#pragma once

#include "runtime/io/tokenizer/AlignedText.h"

#include <optional>

namespace kiln {

class PrecompiledCharsMap {
public:
  /// `compiled` holds the size of a double-array trie, the trie, and the replacements that it
  /// points to. Returns nullopt if it is too short for that.
  static std::optional<PrecompiledCharsMap> parse(std::string_view compiled);

  void operator()(AlignedText &text) const;

private:
  /// Returns the replacement for the shortest key that is a prefix of `text`.
  std::optional<std::string_view> find(std::string_view text) const;
  bool replaceInSegment(std::string_view segment, std::vector<Change> &changes) const;

  std::vector<uint32_t> units;
  /// Each ends with a zero byte.
  std::string replacements;
  /// Whether any printable ASCII character is a key.
  bool touchesAscii = false;
};

} // namespace kiln
