// GPT-2's view of text: its pattern for words, and a printable character for each byte.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace kiln {

/// The bytes of the word that starts `text`, which is not empty: an English contraction; letters,
/// digits or signs, with one space before them; or whitespace.
size_t firstWordSize(std::string_view text);

/// How a vocabulary spells the byte.
std::string spellByte(uint8_t byte);

/// Nothing if a character stands for no byte.
std::optional<std::string> bytesOfSpelling(std::string_view spelling);

} // namespace kiln
