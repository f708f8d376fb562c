// Assigns ids to the tokens that are added to a model's vocabulary.
#pragma once

#include "runtime/base/Json.h"

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace kiln {

/// Added tokens, such as [MASK], are matched as a whole before the subword model sees the text.
struct AddedToken {
  std::string content;
  int32_t id = 0;
  /// Matched against the normalized text instead of the raw text.
  bool normalized = false;
  /// Never matches inside a word.
  bool singleWord = false;
  /// `lstrip` and `rstrip`: the token absorbs the whitespace before it or after it.
  bool stripsLeft = false, stripsRight = false;
  /// `skip_special_tokens` omits it when decoding.
  bool special = false;
};

class AddedTokenMatcher {
public:
  /// A byte range of the text: an added token, or the text between two.
  struct Segment {
    size_t begin, end;
    std::optional<int32_t> id;
  };

  /// With `skipsSpecial` (`split_special_tokens`), special tokens are treated as ordinary text.
  explicit AddedTokenMatcher(bool skipsSpecial) : skipsSpecial(skipsSpecial) {}

  void add(AddedToken token);

  /// Splits `text` at the leftmost, longest matches. No segment is empty.
  std::vector<Segment> split(std::string_view text) const;

private:
  const AddedToken *longestAt(std::string_view text) const;

  /// By first byte, longest first.
  std::array<std::vector<AddedToken>, 256> tokens;
  bool isEmpty = true, skipsSpecial;
};

class TokenizerConfig;
class Vocabulary;
struct VocabularyFile;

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
  /// A later token with the same content replaces the flags of the first.
  void add(AddedToken token, const Vocabulary &vocabulary);

private:
  std::vector<AddedToken> list;
  std::unordered_map<std::string, size_t> indices;
  int32_t nextId = 0;
};

} // namespace kiln
