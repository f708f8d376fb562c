// The file is one protocol buffer, of which four fields matter.
#include "runtime/io/tokenizer/SentencePieceFile.h"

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
  constexpr uint64_t piecesField = 1, normalizerField = 3;
  constexpr uint64_t textField = 1, scoreField = 2, typeField = 3, charsMapField = 2;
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
  bool isWhole = forEachField(bytes, [&](uint64_t field, std::string_view value) {
    if (field != piecesField)
      return field != normalizerField || forEachField(value, readNormalizer);
    file.pieces.emplace_back();
    return forEachField(value, readPiece);
  });
  return isWhole && !file.pieces.empty() ? std::optional(std::move(file)) : std::nullopt;
}

} // namespace kiln
