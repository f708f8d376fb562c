// Reads the file that holds a tokenizer's vocabulary: tokenizer.json, or one of the legacy formats.
#pragma once

#include "runtime/io/config/ConfigObject.h"
#include "runtime/io/tokenizer/Tokenizer.h"
#include "runtime/io/tokenizer/Vocabulary.h"

namespace kiln {

/// A tokenizer's files, and the name of the directory, hub model or artifact that has them.
struct TokenizerSource {
  std::span<const TokenizerFile> files;
  std::string_view name;

  /// Null if there is no such file.
  const std::string *find(std::string_view file) const;
  /// Names the file in errors.
  std::string pathOf(std::string_view file) const;
  /// Parses a JSON file with Python's extensions. A missing file gives an empty object.
  Json parseObject(std::string_view file) const;
};

struct VocabularyFile {
  std::string path;
  /// "WordPiece", "BPE", "Unigram" or "WordLevel".
  std::string modelType;
  /// Empty for a SentencePiece file, because each tokenizer class numbers its pieces differently.
  Pieces pieces;
  MergeList merges;
  /// The contents of tokenizer.json without its vocabulary and merges, if that is the source.
  std::optional<ConfigObject> stages;
  /// The id of the unknown piece, if a SentencePiece file's own ids are used.
  std::optional<int32_t> unknownId;
};

VocabularyFile readVocabularyFile(const TokenizerSource &source);

} // namespace kiln
