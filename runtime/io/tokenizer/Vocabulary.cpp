// The hash table, and the reader of vocab.txt.
#include "runtime/io/tokenizer/Vocabulary.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <bit>

namespace kiln {

static uint64_t hashOf(std::string_view tokenText) {
  return XXH3_64bits(tokenText.data(), tokenText.size());
}

static uint8_t tagOf(uint64_t hash) { return hash >> 56 | 1; }

/// Enough for three letters after WordPiece's "##".
constexpr size_t startBytes = 5;

static size_t startOf(std::string_view tokenText, size_t tableSize) {
  return XXH3_64bits(tokenText.data(), startBytes) & (tableSize - 1);
}

Vocabulary::Vocabulary(std::string text, std::vector<Entry> list)
    : tokenTexts(std::move(text)), entries(std::move(list)),
      slots(std::bit_ceil(2 * entries.size() + 1)), tags(slots.size()),
      longestByStart(std::bit_ceil(entries.size() / 2 + 1)) {
  for (uint32_t index = 0; index < entries.size(); ++index) {
    const Entry &entry = entries[index];
    uint64_t hash = hashOf(textOf(entry));
    size_t slot = slotOf(textOf(entry), hash);
    distinct += tags[slot] == 0;
    tags[slot] = tagOf(hash);
    slots[slot] = index;
    entryOfId.resize(std::max<size_t>(entryOfId.size(), entry.id + 1));
    entryOfId[entry.id] = index + 1;
    longest = std::max<size_t>(longest, entry.size);
    if (entry.size >= startBytes) {
      uint32_t &bound = longestByStart[startOf(textOf(entry), longestByStart.size())];
      bound = std::max(bound, entry.size);
    }
  }
}

size_t Vocabulary::longestPrefixBound(std::string_view text) const {
  if (text.size() < startBytes)
    return text.size();
  size_t bound = longestByStart[startOf(text, longestByStart.size())];
  return std::clamp(bound, startBytes - 1, text.size());
}

size_t Vocabulary::slotOf(std::string_view tokenText, uint64_t hash) const {
  size_t mask = slots.size() - 1, slot = hash & mask;
  while (tags[slot] && (tags[slot] != tagOf(hash) || textOf(entries[slots[slot]]) != tokenText))
    slot = (slot + 1) & mask;
  return slot;
}

std::optional<int32_t> Vocabulary::find(std::string_view tokenText) const {
  size_t slot = slotOf(tokenText, hashOf(tokenText));
  return tags[slot] ? std::optional(entries[slots[slot]].id) : std::nullopt;
}

std::string_view Vocabulary::idToToken(int32_t id) const {
  if (static_cast<size_t>(id) >= entryOfId.size() || entryOfId[id] == 0)
    return {};
  return textOf(entries[entryOfId[id] - 1]);
}

Vocabulary parseVocabularyLines(std::string text) {
  std::vector<Vocabulary::Entry> entries;
  for (size_t begin = text.starts_with("\xEF\xBB\xBF") ? 3 : 0; begin < text.size();) {
    size_t end = std::min(text.find('\n', begin), text.size());
    size_t size = std::string_view(text).substr(begin, end - begin).find_last_not_of(" \t\r") + 1;
    entries.push_back({static_cast<uint32_t>(begin), static_cast<uint32_t>(size),
                       static_cast<int32_t>(entries.size())});
    begin = end + 1;
  }
  return {std::move(text), std::move(entries)};
}

} // namespace kiln
