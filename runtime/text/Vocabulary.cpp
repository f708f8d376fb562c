// The hash table, and the readers of its two file formats.
#include "runtime/text/Vocabulary.h"

#include "runtime/base/Json.h"

#include <algorithm>
#include <bit>
#include <charconv>

namespace kiln {

Vocabulary::Vocabulary(std::string text, std::vector<Entry> list)
    : spellings(std::move(text)), entries(std::move(list)),
      slots(std::bit_ceil(2 * entries.size() + 1)) {
  for (uint32_t index = 0; index < entries.size(); ++index) {
    const Entry &entry = entries[index];
    uint32_t &slot = slots[slotOf(spellingOf(entry))];
    distinct += slot == 0;
    slot = index + 1;
    limit = std::max(limit, static_cast<uint32_t>(entry.id) + 1);
    longest = std::max<size_t>(longest, entry.size);
  }
}

size_t Vocabulary::slotOf(std::string_view spelling) const {
  size_t mask = slots.size() - 1;
  size_t slot = std::hash<std::string_view>()(spelling) & mask;
  while (slots[slot] && spellingOf(entries[slots[slot] - 1]) != spelling)
    slot = (slot + 1) & mask;
  return slot;
}

std::optional<int32_t> Vocabulary::find(std::string_view spelling) const {
  if (uint32_t index = slots[slotOf(spelling)])
    return entries[index - 1].id;
  return std::nullopt;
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

namespace {

/// Reads `: {"token": id, ...}`, several times faster than the JSON library would.
class VocabularyScanner {
public:
  explicit VocabularyScanner(std::string_view text) : rest(text) {}

  std::optional<Vocabulary> scan() {
    if (!consume(':') || !consume('{'))
      return std::nullopt;
    do {
      if (!scanEntry())
        return std::nullopt;
    } while (consume(','));
    if (!consume('}'))
      return std::nullopt;
    return Vocabulary(std::move(spellings), std::move(entries));
  }

  size_t bytesLeft() const { return rest.size(); }

private:
  void skipSpaces() {
    while (!rest.empty() && static_cast<unsigned char>(rest.front()) <= ' ')
      rest.remove_prefix(1);
  }

  bool consume(char letter) {
    skipSpaces();
    if (!rest.starts_with(letter))
      return false;
    rest.remove_prefix(1);
    return true;
  }

  bool scanSpelling() {
    size_t size = 0;
    bool escaped = false;
    for (; size < rest.size() && rest[size] != '"'; ++size) {
      if (rest[size] == '\\') {
        escaped = true;
        ++size;
      }
    }
    if (size >= rest.size())
      return false;
    if (escaped) {
      Json text = Json::parse(std::string_view(rest.data() - 1, size + 2), nullptr, false);
      if (!text.is_string())
        return false;
      spellings += text.get_ref<const std::string &>();
    } else {
      spellings += rest.substr(0, size);
    }
    rest.remove_prefix(size + 1);
    return true;
  }

  bool scanEntry() {
    auto offset = static_cast<uint32_t>(spellings.size());
    if (!consume('"') || !scanSpelling() || !consume(':'))
      return false;
    skipSpaces();
    int32_t id = -1;
    rest.remove_prefix(std::from_chars(rest.begin(), rest.end(), id).ptr - rest.begin());
    entries.push_back({offset, static_cast<uint32_t>(spellings.size() - offset), id});
    return id >= 0;
  }

  std::string_view rest;
  std::string spellings;
  std::vector<Vocabulary::Entry> entries;
};

} // namespace

std::optional<Vocabulary> extractVocabulary(std::string &json) {
  constexpr std::string_view key = "\"vocab\"";
  for (size_t at = json.find(key); at != std::string::npos; at = json.find(key, at)) {
    at += key.size();
    VocabularyScanner scanner(std::string_view(json).substr(at));
    if (std::optional<Vocabulary> vocabulary = scanner.scan()) {
      json.replace(at, json.size() - scanner.bytesLeft() - at, ":{}");
      return vocabulary;
    }
  }
  return std::nullopt;
}

} // namespace kiln
