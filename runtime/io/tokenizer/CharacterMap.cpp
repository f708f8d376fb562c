// The charsmap is applied as in `tokenizers`, which differs slightly from SentencePiece: to a whole
// grapheme if it is short, and otherwise to each character.
#include "runtime/io/tokenizer/CharacterMap.h"

#include "runtime/io/tokenizer/Unicode.h"

#include <algorithm>
#include <cstring>

namespace kiln {

std::optional<PrecompiledCharsMap> PrecompiledCharsMap::parse(std::string_view compiled) {
  uint32_t size = 0;
  if (compiled.size() < sizeof size)
    return std::nullopt;
  std::memcpy(&size, compiled.data(), sizeof size);
  compiled.remove_prefix(sizeof size);
  if (size < sizeof(uint32_t) || size > compiled.size())
    return std::nullopt;
  PrecompiledCharsMap map;
  map.units.resize(size / sizeof(uint32_t));
  std::memcpy(map.units.data(), compiled.data(), map.units.size() * sizeof(uint32_t));
  map.replacements = compiled.substr(size);
  if (!isValidUtf8(map.replacements))
    return std::nullopt;
  for (char letter = ' '; letter <= '~'; ++letter)
    map.touchesAscii |= map.find({&letter, 1}).has_value();
  return map;
}

std::optional<std::string_view> PrecompiledCharsMap::find(std::string_view text) const {
  constexpr uint32_t labelBits = 0x800000FF, leafBit = 1 << 8, valueBits = 0x7FFFFFFF;
  auto offsetOf = [](uint32_t unit) { return (unit >> 10) << ((unit & 1 << 9) >> 6); };
  size_t node = offsetOf(units[0]);
  for (unsigned char byte : text) {
    node ^= byte;
    if (byte == 0 || node >= units.size() || (units[node] & labelBits) != byte)
      break;
    uint32_t unit = units[node];
    node ^= offsetOf(unit);
    if (unit & leafBit && node < units.size())
      return replacements.c_str() + std::min<size_t>(units[node] & valueBits, replacements.size());
  }
  return std::nullopt;
}

/// Aligns the new characters with the old ones one to one. The last one covers all remaining old
/// characters.
static void appendReplacement(std::string_view old, std::string_view replacement,
                              std::vector<Change> &changes) {
  size_t unplaced = countCodePoints(old);
  for (size_t position = 0; position < replacement.size(); unplaced -= changes.back().consumed)
    changes.push_back({readCodePoint(replacement, position), unplaced > 0});
  if (!changes.empty())
    changes.back().consumed += unplaced;
}

bool PrecompiledCharsMap::replaceInSegment(std::string_view segment,
                                           std::vector<Change> &changes) const {
  constexpr size_t longestWholeGrapheme = 5;
  bool isChanged = false;
  auto replace = [&](std::string_view old) {
    std::optional<std::string_view> replacement = find(old);
    if (replacement)
      appendReplacement(old, *replacement, changes);
    isChanged |= replacement.has_value();
    return replacement.has_value();
  };
  for (std::string_view grapheme; !segment.empty(); segment.remove_prefix(grapheme.size())) {
    grapheme = segment.substr(0, firstGraphemeSize(segment));
    if (grapheme.size() <= longestWholeGrapheme && replace(grapheme))
      continue;
    for (size_t begin = 0, end = 0; begin < grapheme.size(); begin = end) {
      char32_t code = readCodePoint(grapheme, end);
      if (!replace(grapheme.substr(begin, end - begin)))
        changes.push_back({code, 1});
    }
  }
  return isChanged;
}

void PrecompiledCharsMap::operator()(AlignedText &text) const {
  transformSegments(text, std::bind_front(&PrecompiledCharsMap::replaceInSegment, this),
                    touchesAscii);
}

} // namespace kiln
