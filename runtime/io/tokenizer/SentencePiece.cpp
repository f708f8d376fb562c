// The file is one protocol buffer, of which five fields matter.
#include "runtime/io/tokenizer/SentencePiece.h"

#include "runtime/io/tokenizer/Unicode.h"

#include <algorithm>
#include <cstdint>
#include <cstring>

namespace kiln {

static bool takeVarint(std::string_view &rest, uint64_t &value) {
  value = 0;
  for (int shift = 0; shift < 64 && !rest.empty(); shift += 7) {
    auto byte = static_cast<uint8_t>(rest.front());
    rest.remove_prefix(1);
    value |= uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80)
      return true;
  }
  return false;
}

/// Calls `visit` with the number and the bytes of each field until it returns false. For an integer
/// field, the bytes are the encoded varint.
static bool forEachField(std::string_view message, const auto &visit) {
  enum WireType : uint8_t { Varint = 0, Fixed64 = 1, Sized = 2, Fixed32 = 5 };
  while (!message.empty()) {
    uint64_t key = 0, size = 0;
    if (!takeVarint(message, key))
      return false;
    uint64_t type = key & 7;
    std::string_view rest = message;
    if (type == Fixed32 || type == Fixed64)
      size = type == Fixed32 ? 4 : 8;
    else if (type == Varint && takeVarint(rest, size))
      size = message.size() - rest.size();
    else if (type != Sized || !takeVarint(message, size))
      return false;
    if (size > message.size() || !visit(key >> 3, message.substr(0, size)))
      return false;
    message.remove_prefix(size);
  }
  return true;
}

std::optional<SentencePieceFile> parseSentencePieceFile(std::string_view bytes) {
  constexpr uint64_t piecesField = 1, trainerField = 2, normalizerField = 3;
  constexpr uint64_t textField = 1, scoreField = 2, typeField = 3, charsMapField = 2;
  constexpr uint64_t unknownIdField = 40;
  constexpr std::string_view controlType = "\3";
  SentencePieceFile file;
  auto readPiece = [&](uint64_t field, std::string_view value) {
    if (field == textField)
      file.pieces.back().tokenText = value;
    else if (field == scoreField && value.size() == sizeof(float))
      std::memcpy(&file.pieces.back().score, value.data(), value.size());
    else if (field == typeField)
      file.pieces.back().isControl = value == controlType;
    return true;
  };
  auto readNormalizer = [&](uint64_t field, std::string_view value) {
    if (field == charsMapField)
      file.charsMap = value;
    return true;
  };
  auto readTrainer = [&](uint64_t field, std::string_view value) {
    if (uint64_t id = 0; field == unknownIdField && takeVarint(value, id))
      file.unknownId = static_cast<int32_t>(id);
    return true;
  };
  bool isWhole = forEachField(bytes, [&](uint64_t field, std::string_view value) {
    if (field == trainerField)
      return forEachField(value, readTrainer);
    if (field != piecesField)
      return field != normalizerField || forEachField(value, readNormalizer);
    file.pieces.emplace_back();
    return forEachField(value, readPiece);
  });
  return isWhole && !file.pieces.empty() ? std::optional(std::move(file)) : std::nullopt;
}

// The charsmap is applied as in `tokenizers`, which differs slightly from SentencePiece: to a whole
// grapheme if it is short, and otherwise to each character.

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
