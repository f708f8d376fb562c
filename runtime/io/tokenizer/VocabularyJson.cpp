// Parses the vocabulary and the merges in a tokenizer's JSON. The scanner handles only these
// shapes, and allocates nothing per token.
#include "runtime/io/tokenizer/Vocabulary.h"

#include "runtime/base/Json.h"

#include <charconv>

namespace kiln {

bool MergeList::addSpaced(std::string_view merge) {
  size_t space = merge.find(' ');
  if (space == std::string_view::npos)
    return false;
  entries.push_back({static_cast<uint32_t>(tokenTexts.size()), static_cast<uint32_t>(space),
                     static_cast<uint32_t>(merge.size() - 1)});
  tokenTexts.append(merge.substr(0, space)).append(merge.substr(space + 1));
  return true;
}

namespace {

class TableScanner {
public:
  explicit TableScanner(std::string_view text) : rest(text) {}

  std::optional<Pieces> scanPieces() {
    std::string tokenTexts;
    std::vector<Vocabulary::Entry> entries;
    std::vector<double> scores;
    auto scanToken = [&] {
      auto offset = static_cast<uint32_t>(tokenTexts.size());
      bool found = scanString(tokenTexts);
      entries.push_back({offset, static_cast<uint32_t>(tokenTexts.size() - offset),
                         static_cast<int32_t>(entries.size())});
      return found;
    };
    auto scanNumbered = [&] {
      return scanToken() && consume(':') && scanNumber(entries.back().id) &&
             entries.back().id >= 0 && entries.back().id <= Vocabulary::maxId;
    };
    auto scanScored = [&] {
      return consume('[') && scanToken() && consume(',') && scanNumber(scores.emplace_back()) &&
             consume(']');
    };
    if (consume('{') ? !scanItems(scanNumbered, '}') : !consume('[') || !scanItems(scanScored, ']'))
      return std::nullopt;
    return Pieces{{std::move(tokenTexts), std::move(entries)}, std::move(scores)};
  }

  std::optional<MergeList> scanMerges() {
    MergeList list;
    std::string left;
    auto scanMerge = [&] {
      left.clear();
      if (!consume('['))
        return scanString(left) && list.addSpaced(left);
      auto offset = static_cast<uint32_t>(list.tokenTexts.size());
      if (!scanString(left) || !consume(','))
        return false;
      list.tokenTexts += left;
      if (!scanString(list.tokenTexts))
        return false;
      list.entries.push_back({offset, static_cast<uint32_t>(left.size()),
                              static_cast<uint32_t>(list.tokenTexts.size() - offset)});
      return consume(']');
    };
    if (!consume('[') || !(consume(']') || scanItems(scanMerge, ']')))
      return std::nullopt;
    return list;
  }

  bool consume(char letter) {
    skipSpaces();
    if (!rest.starts_with(letter))
      return false;
    rest.remove_prefix(1);
    return true;
  }

  size_t bytesLeft() const { return rest.size(); }

private:
  void skipSpaces() {
    while (!rest.empty() && static_cast<unsigned char>(rest.front()) <= ' ')
      rest.remove_prefix(1);
  }

  bool scanItems(const auto &scanItem, char closing) {
    do {
      if (!scanItem())
        return false;
    } while (consume(','));
    return consume(closing);
  }

  bool scanNumber(auto &value) {
    skipSpaces();
    auto [end, error] = std::from_chars(rest.begin(), rest.end(), value);
    rest.remove_prefix(end - rest.begin());
    return error == std::errc();
  }

  /// Parses a JSON string and appends it to `text`.
  bool scanString(std::string &text) {
    if (!consume('"'))
      return false;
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
      Json plain = Json::parse(std::string_view(rest.data() - 1, size + 2), nullptr, false);
      if (!plain.is_string())
        return false;
      text += plain.get_ref<const std::string &>();
    } else {
      text += rest.substr(0, size);
    }
    rest.remove_prefix(size + 1);
    return true;
  }

  std::string_view rest;
};

/// The key may also occur as a token, so every occurrence is tried.
template <typename Table>
std::optional<Table> extractTable(std::string &json, std::string_view key,
                                  std::optional<Table> (TableScanner::*scan)()) {
  for (size_t at = json.find(key); at != std::string::npos; at = json.find(key, at)) {
    at += key.size();
    TableScanner scanner(std::string_view(json).substr(at));
    if (!scanner.consume(':'))
      continue;
    if (std::optional<Table> table = (scanner.*scan)()) {
      json.replace(at, json.size() - scanner.bytesLeft() - at, ":{}");
      return table;
    }
  }
  return std::nullopt;
}

} // namespace

std::optional<Pieces> extractPieces(std::string &json) {
  return extractTable(json, "\"vocab\"", &TableScanner::scanPieces);
}

std::optional<MergeList> extractMerges(std::string &json) {
  return extractTable(json, "\"merges\"", &TableScanner::scanMerges);
}

std::optional<Vocabulary> parseVocabularyObject(std::string_view json) {
  json.remove_prefix(json.starts_with("\xEF\xBB\xBF") ? 3 : 0);
  std::optional<Pieces> pieces = TableScanner(json).scanPieces();
  if (!pieces || !pieces->scores.empty())
    return std::nullopt;
  return std::move(pieces->vocabulary);
}

} // namespace kiln
