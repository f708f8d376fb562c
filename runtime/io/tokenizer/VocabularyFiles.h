// Reads the file that holds a tokenizer's vocabulary: tokenizer.json, or one of the older kinds.
#pragma once

#include "runtime/io/config/ConfigObject.h"
#include "runtime/io/tokenizer/JsonTables.h"
#include "runtime/io/tokenizer/Tokenizer.h"

namespace kiln {

/// A tokenizer's files, and the name of the directory, hub model or artifact that has them.
struct TokenizerSource {
  std::span<const TokenizerFile> files;
  std::string_view name;

  /// Null if there is no such file.
  const std::string *find(std::string_view file) const;
  /// Names the file in errors.
  std::string pathOf(std::string_view file) const;
  /// For the files that Python reads. One that does not exist is an empty object.
  Json parseObject(std::string_view file) const;
};

struct VocabularyFile {
  std::string path;
  /// "WordPiece", "BPE", "Unigram" or "WordLevel".
  std::string modelType;
  /// Still empty for a SentencePiece file, whose pieces each class numbers in its own way.
  Pieces pieces;
  MergeList merges;
  /// tokenizer.json without its tables, if that is the file.
  std::optional<ConfigObject> stages;
};

VocabularyFile readVocabularyFile(const TokenizerSource &source);

} // namespace kiln
