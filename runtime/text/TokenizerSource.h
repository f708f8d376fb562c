// A tokenizer's files, parsed: its settings, and its tables from whichever file has them.
#pragma once

#include "runtime/base/Error.h"
#include "runtime/base/JsonValues.h"
#include "runtime/text/AddedTokens.h"
#include "runtime/text/BytePairs.h"
#include "runtime/text/CharacterMap.h"
#include "runtime/text/JsonTables.h"

namespace kiln {

/// `object[key]`, or `fallback` if that is absent or null.
template <typename T>
T settingOr(const Json &object, const char *key, T fallback) {
  auto found = object.find(key);
  if (found == object.end() || found->is_null())
    return fallback;
  return exactly<T>(*found);
}

/// For settings of the wrong shape, which the JSON library met.
Error damagedTokenizer(std::string_view source, const Json::exception &error);

class TokenizerSource {
public:
  /// `files` must outlive this. `name` names the folder, hub model or artifact in errors.
  TokenizerSource(std::span<const TokenizerFile> files, std::string_view name);

  [[noreturn]] void refuse(std::string_view part, std::string_view kind) const;

  /// An empty object for a file that does not exist.
  Json parseFile(std::string_view file) const;

  /// Throws if neither `added` nor the vocabulary has the token.
  int32_t idOf(const std::string &spelling, std::span<const AddedToken> added = {}) const;

  /// The merges as ids. Throws for one that the vocabulary cannot spell.
  std::vector<Merge> resolveMerges() const;

  /// The steps of a stage of tokenizer.json: none, one, or those of its `Sequence`.
  std::vector<Json> stepsOf(const char *stage) const;

  /// That of the SentencePiece file, or of the first `Precompiled` normalizer.
  std::optional<CharacterMap> characterMap() const;

  const std::string_view name;
  Json config;
  /// tokenizer.json without its tables, or an empty object.
  Json pipeline = Json::object();
  /// "WordPiece", "BPE" or "Unigram".
  std::string model;
  /// Without "Fast". Where the config names none, the class that such files come with.
  std::string className;
  Pieces pieces;

private:
  const std::string *contentsOf(std::string_view file) const;
  Json parseObject(std::string_view text, std::string_view file) const;
  void readPipeline(const std::string &original);
  void readBytePairs(std::string_view vocabulary);
  void readSentencePiece(std::string_view bytes);
  std::string usualClass() const;

  std::span<const TokenizerFile> files;
  MergeList merges;
  std::string_view compiledMap;
};

} // namespace kiln
