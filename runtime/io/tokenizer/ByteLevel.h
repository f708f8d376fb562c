// GPT-2's byte-level pre-tokenization: its regular expression for words, and its mapping of each
// byte to a printable character (`bytes_to_unicode`).
#pragma once

#include "runtime/io/tokenizer/AlignedText.h"

#include <optional>

namespace kiln {

/// Returns the size in bytes of the first word of `text`, which must not be empty. A word is an
/// English contraction; a run of letters, digits or symbols with an optional leading space; or
/// whitespace.
size_t firstWordSize(std::string_view text);

/// Replaces each byte of the text with its printable character, and updates the ranges in `words`.
void encodeByteLevel(AlignedText &text, std::span<ByteRange> words);

/// The inverse mapping. Returns nullopt if a character is not in the byte-level alphabet.
std::optional<std::string> decodeByteLevelToken(std::string_view tokenText);

} // namespace kiln
