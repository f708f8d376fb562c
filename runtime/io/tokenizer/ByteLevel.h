// GPT-2's view of text: its pattern for words, and a printable character for each byte.
#pragma once

#include "runtime/io/tokenizer/AlignedText.h"

#include <optional>

namespace kiln {

/// The bytes of the word that starts `text`, which is not empty: an English contraction; letters,
/// digits or signs, with one space before them; or whitespace.
size_t firstWordSize(std::string_view text);

/// Puts a printable character for each byte of the text, and moves `words` along.
void spellBytes(AlignedText &text, std::span<ByteRange> words);

/// Nothing if a character stands for no byte.
std::optional<std::string> bytesOfSpelling(std::string_view spelling);

} // namespace kiln
