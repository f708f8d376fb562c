// Tokens are added in the same order as in a `transformers` tokenizer's constructor.
#include "runtime/io/tokenizer/AddedVocabulary.h"

#include "runtime/io/tokenizer/TokenizerConfig.h"
#include "runtime/io/tokenizer/Unicode.h"
#include "runtime/io/tokenizer/Utf8.h"

#include <algorithm>
#include <set>

namespace kiln {

// Matches added tokens with their rules on words and whitespace.

static char32_t codePointAt(std::string_view text, size_t position) {
  return readCodePoint(text, position);
}

static bool touchesWord(std::string_view text, size_t begin, size_t end) {
  return (begin > 0 && isWordCharacter(codePointAt(text, skipCodePointBackwards(text, begin)))) ||
         (end < text.size() && isWordCharacter(codePointAt(text, end)));
}

void AddedTokenMatcher::add(AddedToken token) {
  if (token.content.empty())
    return;
  isEmpty = false;
  auto &list = tokens[static_cast<unsigned char>(token.content.front())];
  auto place = std::ranges::upper_bound(list, token.content.size(), std::greater(),
                                        [](const AddedToken &t) { return t.content.size(); });
  list.insert(place, std::move(token));
}

const AddedToken *AddedTokenMatcher::longestAt(std::string_view text) const {
  for (const AddedToken &token : tokens[static_cast<unsigned char>(text.front())])
    if (text.starts_with(token.content))
      return &token;
  return nullptr;
}

std::vector<AddedTokenMatcher::Segment> AddedTokenMatcher::split(std::string_view text) const {
  std::vector<Segment> segments;
  size_t covered = 0;
  for (size_t position = 0; !isEmpty && position < text.size();) {
    const AddedToken *token = longestAt(text.substr(position));
    if (!token) {
      ++position;
      continue;
    }
    size_t begin = position, end = position + token->content.size();
    position = end;
    if ((skipsSpecial && token->special) || (token->singleWord && touchesWord(text, begin, end)))
      continue;
    if (token->stripsLeft)
      begin = std::max(skipWhitespaceBackwards(text, begin, covered), covered);
    if (token->stripsRight)
      end = skipWhitespace(text, end);
    // The previous token has already absorbed all of this one as whitespace.
    if (begin >= end)
      continue;
    if (covered < begin)
      segments.push_back({covered, begin, std::nullopt});
    segments.push_back({begin, end, token->id});
    covered = end;
  }
  if (covered < text.size())
    segments.push_back({covered, text.size(), std::nullopt});
  return segments;
}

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
