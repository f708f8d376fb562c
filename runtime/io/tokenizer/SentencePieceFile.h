// Reads what a tokenizer needs of a sentencepiece.bpe.model.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

namespace kiln {

/// Views of the file's bytes.
struct SentencePieceFile {
  struct Piece {
    std::string_view spelling;
    float score = 0;
    /// A token such as "<s>".
    bool isControl = false;
  };
  std::vector<Piece> pieces;
  /// For CharacterMap; empty if text is not normalised.
  std::string_view characterMap;
};

/// Nothing for bytes that are no such file.
std::optional<SentencePieceFile> parseSentencePieceFile(std::string_view bytes);

} // namespace kiln
