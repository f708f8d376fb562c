// Tokens are added in the same order as in a `transformers` tokenizer's constructor.
#include "runtime/io/tokenizer/AddedVocabulary.h"

#include <set>

namespace kiln {

AddedVocabulary::AddedVocabulary(const Json &storedList, const TokenizerConfig &config,
                                 const VocabularyFile &file) {
  const Vocabulary &vocabulary = file.pieces.vocabulary;
  nextId = static_cast<int32_t>(file.modelType == "Unigram" ? file.pieces.scores.size()
                                                            : vocabulary.size());
  for (const Json &entry : storedList)
    add(TokenEntry(entry, file.path).resolve(), vocabulary);

  std::set<std::string_view> named;
  for (const TokenEntry &entry : config.namedTokens)
    named.insert(entry.token.content);
  auto addEntry = [&](TokenEntry entry) {
    entry.token.special |= named.contains(entry.token.content);
    add(entry.resolve(), vocabulary);
  };
  for (const TokenEntry &entry : config.listedTokens)
    addEntry(entry);
  size_t listedCount = list.size();
  for (const auto *entries : {&config.namedTokens, &config.extraTokens})
    for (const TokenEntry &entry : *entries)
      if (auto known = indices.find(entry.token.content);
          known == indices.end() || known->second >= listedCount)
        addEntry(entry);
}

void AddedVocabulary::add(AddedToken token, const Vocabulary &vocabulary) {
  if (token.content.empty())
    return;
  auto [known, isNew] = indices.emplace(token.content, list.size());
  if (isNew) {
    std::optional<int32_t> id = vocabulary.find(token.content);
    token.id = id ? *id : nextId;
    nextId = std::max(nextId, token.id + 1);
    list.push_back(std::move(token));
    return;
  }
  AddedToken &earlier = list[known->second];
  token.id = earlier.id;
  token.special |= earlier.special;
  earlier = std::move(token);
}

const AddedToken *AddedVocabulary::find(const std::string &content) const {
  auto known = indices.find(content);
  return known == indices.end() ? nullptr : &list[known->second];
}

} // namespace kiln
