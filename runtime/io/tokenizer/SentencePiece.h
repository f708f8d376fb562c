// Reads a SentencePiece model file, and applies its normalization table.
#pragma once

#include "runtime/io/tokenizer/AlignedText.h"

#include <optional>
#include <string_view>
#include <vector>

namespace kiln {

/// What a tokenizer needs of a sentencepiece.bpe.model or an spm.model. The strings are views into
/// the file's bytes.
struct SentencePieceFile {
  struct Piece {
    std::string_view tokenText;
    float score = 0;
    /// A token such as "<s>".
    bool isControl = false;
  };
  std::vector<Piece> pieces;
  /// The index of the piece that stands for unknown text.
  int32_t unknownId = 0;
  /// The `precompiled_charsmap`, or empty if text is not normalized.
  std::string_view charsMap;
};

/// Returns nullopt if `bytes` is not a SentencePiece model.
std::optional<SentencePieceFile> parseSentencePieceFile(std::string_view bytes);

/// SentencePiece's `precompiled_charsmap`: a compiled table of replacements, such as NFKC.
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
