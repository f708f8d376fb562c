// Assigns ids to the tokens that are added to a model's vocabulary.
#pragma once

#include "runtime/io/tokenizer/TokenizerConfig.h"

#include <unordered_map>

namespace kiln {

class AddedVocabulary {
public:
  AddedVocabulary() = default;
  /// Adds the tokens of `storedList` (from tokenizer.json, if its pipeline is used), then those
  /// that the config lists, and then the config's other special tokens. Each gets its id in the
  /// model's vocabulary or else the next free id. The ids in the lists are ignored.
  AddedVocabulary(const Json &storedList, const TokenizerConfig &config,
                  const VocabularyFile &vocabulary);

  const std::vector<AddedToken> &tokens() const { return list; }
  /// Null for a token that was not added.
  const AddedToken *find(const std::string &content) const;

private:
  /// A later token with the same content replaces the flags of the first.
  void add(AddedToken token, const Vocabulary &vocabulary);

  std::vector<AddedToken> list;
  std::unordered_map<std::string, size_t> indices;
  int32_t nextId = 0;
};

} // namespace kiln
