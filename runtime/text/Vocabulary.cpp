// The hash table, and the reader of vocab.txt.
#include "runtime/text/Vocabulary.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <bit>

namespace kiln {

Vocabulary::Vocabulary(std::string text, std::vector<Entry> list)
    : spellings(std::move(text)), entries(std::move(list)),
      slots(std::bit_ceil(2 * entries.size() + 1)) {
  for (uint32_t index = 0; index < entries.size(); ++index) {
    const Entry &entry = entries[index];
    uint32_t &slot = slots[slotOf(spellingOf(entry))];
    distinct += slot == 0;
    slot = index + 1;
    places.resize(std::max<size_t>(places.size(), entry.id + 1));
    places[entry.id] = index + 1;
    longest = std::max<size_t>(longest, entry.size);
  }
}

size_t Vocabulary::slotOf(std::string_view spelling) const {
  size_t mask = slots.size() - 1;
  size_t slot = XXH3_64bits(spelling.data(), spelling.size()) & mask;
  while (slots[slot] && spellingOf(entries[slots[slot] - 1]) != spelling)
    slot = (slot + 1) & mask;
  return slot;
}

std::optional<int32_t> Vocabulary::find(std::string_view spelling) const {
  if (uint32_t index = slots[slotOf(spelling)])
    return entries[index - 1].id;
  return std::nullopt;
}

std::string_view Vocabulary::spellingOf(int32_t id) const {
  if (static_cast<size_t>(id) >= places.size() || places[id] == 0)
    return {};
  return spellingOf(entries[places[id] - 1]);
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
