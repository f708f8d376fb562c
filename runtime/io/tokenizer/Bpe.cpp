// BPE applies its merges with a heap, so that a word of any length takes O(n log n) steps.
#include "runtime/io/tokenizer/SubwordModel.h"

#include "runtime/base/SplitMix.h"

#include <bit>
#include <queue>
#include <utility>

namespace kiln {

struct BpeModel::Scratch {
  struct Symbol {
    /// -1 once it has merged into the one before it.
    int32_t id;
    /// Its byte range in the word.
    size_t begin, end;
    /// Indices of its neighbours in `symbols`. An out-of-range index means that there is none.
    size_t previous, next;
  };
  /// A merge's index plus one in the upper half, and its left symbol in the lower.
  using Candidate = uint64_t;

  std::vector<Symbol> symbols;
  std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> candidates;
};

BpeModel::BpeModel(const Step &settings, Vocabulary tokens, const MergeList &list)
    : SubwordModel(settings, std::move(tokens)), slots(std::bit_ceil(2 * list.entries.size() + 1)),
      mergesToItself(vocabulary.idLimit()),
      suffix(settings.get<std::string>("end_of_word_suffix", "")),
      fusesUnknown(settings.get("fuse_unk", false)),
      ignoresMerges(settings.get("ignore_merges", false)) {
  prefix = settings.get<std::string>("continuing_subword_prefix", "");
  if (std::optional<std::string> tokenText = settings.find<std::string>("unk_token")) {
    unknownId = vocabulary.find(*tokenText);
    dropsUnknown = false;
  }
  if (settings.get("byte_fallback", false)) {
    // `tokenizers` would also encode the affixes as bytes, which corrupts the offsets.
    if (!prefix.empty() || !suffix.empty())
      throw settings.invalidValue("byte_fallback", "false, since tokens have a prefix or a suffix");
    enableByteFallback();
  }
  readMerges(settings, list);
  for (char32_t code = 0; code < characterIds.size(); ++code)
    characterIds[code] = vocabulary.find(EncodedCharacter(code).view()).value_or(-1);
}

void BpeModel::readMerges(const Step &settings, const MergeList &list) {
  auto idOf = [&](std::string_view tokenText) {
    if (std::optional<int32_t> id = vocabulary.find(tokenText))
      return *id;
    throw badInput("{}: the vocabulary lacks the token '{:.80}', which a merge needs",
                   settings.source(), tokenText);
  };
  merges.reserve(list.entries.size());
  std::string joined;
  for (auto [offset, leftSize, size] : list.entries) {
    std::string_view whole = std::string_view(list.tokenTexts).substr(offset, size);
    int32_t left = idOf(whole.substr(0, leftSize)), right = idOf(whole.substr(leftSize));
    if (!prefix.empty())
      whole = joined.assign(whole).erase(leftSize, prefix.size());
    merges.push_back({left, right, idOf(whole)});
    slots[slotOf(left, right)] = merges.size();
  }
}

size_t BpeModel::slotOf(int32_t left, int32_t right) const {
  size_t mask = slots.size() - 1, slot = splitMix(left, right) & mask;
  while (slots[slot] &&
         (merges[slots[slot] - 1].left != left || merges[slots[slot] - 1].right != right))
    slot = (slot + 1) & mask;
  return slot;
}

void BpeModel::mergeSymbols(Scratch &scratch) const {
  auto &[symbols, candidates] = scratch;
  auto propose = [&](size_t left) {
    if (left < symbols.size() && symbols[left].next < symbols.size())
      if (uint32_t rank = slots[slotOf(symbols[left].id, symbols[symbols[left].next].id)])
        candidates.push(uint64_t{rank} << 32 | left);
  };
  for (size_t index = 0; index < symbols.size(); ++index)
    propose(index);
  while (!candidates.empty()) {
    size_t rank = candidates.top() >> 32, index = candidates.top() & UINT32_MAX;
    candidates.pop();
    const Merge &merge = merges[rank - 1];
    Scratch::Symbol &left = symbols[index];
    if (left.id != merge.left || left.next >= symbols.size() ||
        symbols[left.next].id != merge.right)
      continue;
    Scratch::Symbol &right = symbols[left.next];
    left = {merge.merged, left.begin, right.end, left.previous, right.next};
    right.id = -1;
    if (left.next < symbols.size())
      symbols[left.next].previous = index;
    propose(left.previous);
    propose(index);
  }
}

int32_t BpeModel::findCharacter(std::string_view word, size_t begin, size_t &end) const {
  char32_t code = readCodePoint(word, end);
  bool hasPrefix = !prefix.empty() && begin > 0, hasSuffix = !suffix.empty() && end == word.size();
  if (!hasPrefix && !hasSuffix && code < characterIds.size())
    return characterIds[code];
  std::string tokenText = hasPrefix ? prefix : "";
  tokenText.append(word.substr(begin, end - begin)).append(hasSuffix ? suffix : "");
  return vocabulary.find(tokenText).value_or(-1);
}

/// As in `tokenizers`, symbols are laid out contiguously. So a dropped character shifts the offsets
/// after it, and byte-fallback tokens come before the unknown characters that directly precede
/// them.
void BpeModel::splitIntoSymbols(std::string_view word, Scratch &scratch) const {
  std::vector<Scratch::Symbol> &symbols = scratch.symbols;
  symbols.clear();
  size_t covered = 0, unknownBytes = 0;
  auto add = [&](int32_t id, size_t size) {
    symbols.push_back({id, covered, covered + size, symbols.size() - 1, symbols.size() + 1});
    covered += size;
  };
  auto endUnknown = [&] {
    if (unknownBytes > 0)
      add(requireUnknownId(), std::exchange(unknownBytes, 0));
  };
  for (size_t begin = 0, end = 0; begin < word.size(); begin = end) {
    if (int32_t id = findCharacter(word, begin, end); id >= 0) {
      endUnknown();
      add(id, end - begin);
    } else if (std::string_view bytes = word.substr(begin, end - begin); hasByteTokens(bytes)) {
      for (char byte : bytes)
        add(idOfByte(byte), 1);
    } else if (!dropsUnknown) {
      if (!fusesUnknown)
        endUnknown();
      unknownBytes += end - begin;
    }
  }
  endUnknown();
}

void BpeModel::tokenize(const SplitText &text, TokenList &list) const {
  Scratch scratch;
  for (ByteRange word : text.words) {
    std::optional<int32_t> whole = vocabulary.find(text.view(word));
    if (whole && (ignoresMerges || mergesToItself[*whole].load(std::memory_order_relaxed))) {
      list.add(*whole, text, word);
    } else {
      splitIntoSymbols(text.view(word), scratch);
      mergeSymbols(scratch);
      if (const auto &symbols = scratch.symbols; whole && !symbols.empty() &&
                                                 symbols.front().id == *whole &&
                                                 symbols.front().end == word.size())
        mergesToItself[*whole].store(true, std::memory_order_relaxed);
      for (const Scratch::Symbol &symbol : scratch.symbols)
        if (symbol.id >= 0)
          list.add(symbol.id, text, {word.begin + symbol.begin, word.begin + symbol.end});
    }
    ++list.words;
  }
}

} // namespace kiln
