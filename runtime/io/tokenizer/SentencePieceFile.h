// Reads what a tokenizer needs of a sentencepiece.bpe.model.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

namespace kiln {

/// The strings are views into the file's bytes.
struct SentencePieceFile {
  struct Piece {
    std::string_view tokenText;
    float score = 0;
    /// A token such as "<s>".
    bool isControl = false;
  };
  std::vector<Piece> pieces;
  /// The `precompiled_charsmap`, or empty if text is not normalized.
  std::string_view charsMap;
};

/// Returns nullopt if `bytes` is not a SentencePiece model.
std::optional<SentencePieceFile> parseSentencePieceFile(std::string_view bytes);

} // namespace kiln
