// Merges through a heap, so that a word of any length takes n log n steps.
#include "runtime/text/BytePairs.h"

#include "runtime/base/SplitMix.h"
#include "runtime/text/ByteLevel.h"
#include "runtime/text/Utf8.h"

#include <bit>
#include <queue>

namespace kiln {

struct BytePairs::Scratch {
  struct Symbol {
    /// -1 once it has merged into the one before it.
    int32_t id;
    /// Its bytes in the text.
    size_t begin, end;
    /// Neighbours in `symbols`; one that is out of range is none.
    size_t previous, next;
  };
  /// A merge's index plus one, and its left symbol.
  using Candidate = std::pair<uint32_t, size_t>;

  std::vector<Symbol> symbols;
  std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> candidates;
};

BytePairs::BytePairs(Vocabulary tokens, std::vector<Merge> list, bool addsPrefixSpace)
    : SubwordModel(std::move(tokens)), merges(std::move(list)),
      slots(std::bit_ceil(2 * merges.size() + 1)), addsPrefixSpace(addsPrefixSpace) {
  for (uint32_t index = 0; index < merges.size(); ++index)
    slots[slotOf(merges[index].left, merges[index].right)] = index + 1;
  for (size_t byte = 0; byte < byteIds.size(); ++byte)
    byteIds[byte] = vocabulary.find(spellByte(byte)).value_or(-1);
}

size_t BytePairs::slotOf(int32_t left, int32_t right) const {
  size_t mask = slots.size() - 1, slot = splitMix(left, right) & mask;
  while (slots[slot] &&
         (merges[slots[slot] - 1].left != left || merges[slots[slot] - 1].right != right))
    slot = (slot + 1) & mask;
  return slot;
}

void BytePairs::mergeSymbols(Scratch &scratch) const {
  auto &[symbols, candidates] = scratch;
  auto propose = [&](size_t left) {
    if (left < symbols.size() && symbols[left].next < symbols.size())
      if (uint32_t rank = slots[slotOf(symbols[left].id, symbols[symbols[left].next].id)])
        candidates.emplace(rank, left);
  };
  for (size_t index = 0; index < symbols.size(); ++index)
    propose(index);
  while (!candidates.empty()) {
    auto [rank, index] = candidates.top();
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

void BytePairs::appendWords(std::string_view text, std::span<const uint32_t> origins,
                            TokenList &list) const {
  Scratch scratch;
  for (size_t position = 0; position < text.size(); ++list.words) {
    scratch.symbols.clear();
    for (size_t end = position + firstWordSize(text.substr(position)); position < end; ++position)
      if (int32_t id = byteIds[static_cast<unsigned char>(text[position])]; id >= 0) {
        size_t index = scratch.symbols.size();
        scratch.symbols.push_back({id, position, position + 1, index - 1, index + 1});
      }
    mergeSymbols(scratch);
    for (const Scratch::Symbol &symbol : scratch.symbols)
      if (symbol.id >= 0)
        list.add(symbol.id, origins, symbol.begin, symbol.end);
  }
}

void BytePairs::tokenize(std::string_view text, std::span<const uint32_t> origins,
                         TokenList &list) const {
  if (!(addsPrefixSpace || list.followsSpace) || text.starts_with(' '))
    return appendWords(text, origins, list);
  std::vector<uint32_t> shifted = {origins.front()};
  shifted.insert(shifted.end(), origins.begin(), origins.end());
  appendWords(" " + std::string(text), shifted, list);
}

std::string BytePairs::join(std::span<const std::string> spellings) const {
  std::string bytes;
  for (const std::string &spelling : spellings)
    bytes += bytesOfSpelling(spelling).value_or(spelling);
  return toValidUtf8(bytes);
}

} // namespace kiln
