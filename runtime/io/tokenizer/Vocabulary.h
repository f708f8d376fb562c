// The table from a token's spelling to its id. It is built on the way to every first answer, so it
// allocates nothing per token.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kiln {

class Vocabulary {
public:
  static constexpr int32_t maxId = (1 << 24) - 1;

  /// A later entry for the same spelling wins.
  struct Entry {
    uint32_t offset, size;
    int32_t id;
  };

  Vocabulary() = default;
  /// `entries` point into `spellings`, and their ids are at most `maxId`.
  Vocabulary(std::string spellings, std::vector<Entry> entries);

  std::optional<int32_t> find(std::string_view spelling) const;

  /// Empty for an id that no token has.
  std::string_view spellingOf(int32_t id) const;

  /// One more than the greatest id.
  uint32_t idLimit() const { return places.size(); }
  /// The number of different spellings.
  uint32_t size() const { return distinct; }
  /// An upper bound on the size of the spellings that `text` starts with.
  size_t longestPrefixBound(std::string_view text) const;
  size_t longestSpelling() const { return longest; }

private:
  std::string_view spellingOf(const Entry &entry) const {
    return {spellings.data() + entry.offset, entry.size};
  }
  /// The slot that holds the spelling, or else the empty one at which its search ends.
  size_t slotOf(std::string_view spelling, uint64_t hash) const;

  std::string spellings;
  std::vector<Entry> entries;
  /// Open addressing, at most half full: an index into `entries`.
  std::vector<uint32_t> slots = {0};
  /// For each slot, some bits of its hash, or zero if it is empty. Most of WordPiece's searches
  /// fail, and these end them without a look at the larger tables.
  std::vector<uint8_t> tags = {0};
  /// By id, an index into `entries` plus one, or zero.
  std::vector<uint32_t> places;
  /// By a hash of their first bytes, the size of the longest spelling.
  std::vector<uint32_t> longestByStart = {0};
  uint32_t distinct = 0;
  size_t longest = 0;
};

/// Reads a vocab.txt: a token on each line, whose number is its id.
Vocabulary parseVocabularyLines(std::string text);

} // namespace kiln
