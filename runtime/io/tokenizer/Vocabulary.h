// Maps token strings to ids and back. Building the table is part of every start-up, so it allocates
// nothing per token.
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

  /// If a token occurs twice, the later entry wins.
  struct Entry {
    uint32_t offset, size;
    int32_t id;
  };

  Vocabulary() = default;
  /// `entries` point into `tokenTexts`, and their ids are at most `maxId`.
  Vocabulary(std::string tokenTexts, std::vector<Entry> entries);

  std::optional<int32_t> find(std::string_view tokenText) const;

  /// Returns an empty string for an unused id.
  std::string_view idToToken(int32_t id) const;

  /// One more than the greatest id.
  uint32_t idLimit() const { return entryOfId.size(); }
  /// The number of distinct tokens.
  uint32_t size() const { return distinct; }
  /// An upper bound on the size of any token that is a prefix of `text`.
  size_t longestPrefixBound(std::string_view text) const;
  size_t maxTokenBytes() const { return longest; }

private:
  std::string_view textOf(const Entry &entry) const {
    return {tokenTexts.data() + entry.offset, entry.size};
  }
  /// Returns the slot that holds the token, or else the empty slot at which the probe ends.
  size_t slotOf(std::string_view tokenText, uint64_t hash) const;

  std::string tokenTexts;
  std::vector<Entry> entries;
  /// Open addressing, at most half full: an index into `entries`.
  std::vector<uint32_t> slots = {0};
  /// For each slot, a few bits of its hash, or zero if it is empty. Most WordPiece lookups miss,
  /// and the tags detect that without touching the larger tables.
  std::vector<uint8_t> tags = {0};
  /// By id, an index into `entries` plus one, or zero.
  std::vector<uint32_t> entryOfId;
  /// The size of the longest token, indexed by a hash of the first bytes.
  std::vector<uint32_t> longestByStart = {0};
  uint32_t distinct = 0;
  size_t longest = 0;
};

/// Parses a vocab.txt, which has one token per line. A token's id is its zero-based line number.
Vocabulary parseVocabularyLines(std::string text);

// The large tables of a tokenizer's JSON have their own parser, which is several times faster than
// a general one.

/// A vocabulary, with a score for each id if the model is Unigram.
struct Pieces {
  Vocabulary vocabulary;
  std::vector<double> scores;
};

/// BPE's merges as pairs of strings, in priority order.
struct MergeList {
  /// The left part starts at `offset`, and the right part follows it.
  struct Entry {
    uint32_t offset, leftSize, size;
  };
  std::string tokenTexts;
  std::vector<Entry> entries;

  /// Adds a merge written as "left right". Returns false if it has no space.
  bool addSpaced(std::string_view merge);
};

/// Parses the `"vocab"` of a tokenizer.json, `{token: id}` or `[[token, score]]`, and empties it in
/// `json`, so that the general parser has little left to do. Returns nullopt if there is no such
/// table.
std::optional<Pieces> extractPieces(std::string &json);

/// The same for `"merges"`: `["left right"]` or `[["left", "right"]]`.
std::optional<MergeList> extractMerges(std::string &json);

/// Reads a vocab.json: `{token: id}`.
std::optional<Vocabulary> parseVocabularyObject(std::string_view json);

} // namespace kiln
