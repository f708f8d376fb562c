// Applies the table as `tokenizers` does, which is not quite as SentencePiece does: to a whole
// grapheme if it is short, and otherwise to each character.
#include "runtime/text/CharacterMap.h"

#include "runtime/text/Unicode.h"
#include "runtime/text/Utf8.h"

#include <algorithm>
#include <cstring>

namespace kiln {

std::optional<CharacterMap> CharacterMap::parse(std::string_view compiled) {
  uint32_t size = 0;
  if (compiled.size() < sizeof size)
    return std::nullopt;
  std::memcpy(&size, compiled.data(), sizeof size);
  compiled.remove_prefix(sizeof size);
  if (size < sizeof(uint32_t) || size > compiled.size())
    return std::nullopt;
  CharacterMap map;
  map.units.resize(size / sizeof(uint32_t));
  std::memcpy(map.units.data(), compiled.data(), map.units.size() * sizeof(uint32_t));
  map.replacements = compiled.substr(size);
  if (!isValidUtf8(map.replacements))
    return std::nullopt;
  for (char letter = ' '; letter <= '~'; ++letter)
    map.plain[letter] = !map.find({&letter, 1});
  return map;
}

std::optional<std::string_view> CharacterMap::find(std::string_view text) const {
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

namespace {

/// Text in the making. Each character takes the place of some number of the original's: one, more
/// where others were dropped after it, or none where it was inserted.
class Rewriting {
public:
  void keep(std::string_view character) {
    result.text += character;
    places.push_back(1);
  }

  void replace(std::string_view old, std::string_view replacement) {
    size_t before = countCodePoints(old), after = countCodePoints(replacement);
    result.text += replacement;
    places.insert(places.end(), std::min(before, after), 1);
    if (after > before)
      places.insert(places.end(), after - before, 0);
    // What is dropped at the very start goes uncounted, and shifts the offsets after it.
    else if (!places.empty())
      places.back() += before - after;
  }

  NormalizedText finish(uint32_t next) {
    result.origins.reserve(result.text.size());
    auto place = places.begin();
    uint32_t origin = next;
    for (char byte : result.text) {
      if (!isContinuationByte(byte)) {
        origin = *place > 0 ? next : next - 1;
        next += *place++;
      }
      result.origins.push_back(origin);
    }
    return std::move(result);
  }

private:
  NormalizedText result;
  std::vector<uint32_t> places;
};

} // namespace

NormalizedText CharacterMap::apply(std::string_view text, uint32_t firstOrigin) const {
  constexpr size_t longestWholeGrapheme = 5;
  Rewriting rewriting;
  auto isPlain = [&](size_t index) { return plain[static_cast<unsigned char>(text[index])]; };
  for (std::string_view grapheme; !text.empty(); text.remove_prefix(grapheme.size())) {
    if (isPlain(0) && (text.size() == 1 || isPlain(1))) {
      rewriting.keep(grapheme = text.substr(0, 1));
      continue;
    }
    grapheme = text.substr(0, firstGraphemeSize(text));
    if (auto whole = grapheme.size() <= longestWholeGrapheme ? find(grapheme) : std::nullopt) {
      rewriting.replace(grapheme, *whole);
      continue;
    }
    for (size_t begin = 0, end = 0; begin < grapheme.size(); begin = end) {
      readCodePoint(grapheme, end);
      std::string_view character = grapheme.substr(begin, end - begin);
      rewriting.replace(character, find(character).value_or(character));
    }
  }
  return rewriting.finish(firstOrigin);
}

} // namespace kiln
