// A set is stored as a minimal list of ranges.
#include "runtime/io/tokenizer/CharacterSet.h"

#include <fmt/format.h>

#include <algorithm>

namespace kiln {

CharacterSet::CharacterSet(std::vector<CodeRange> given) {
  std::ranges::sort(given, {}, &CodeRange::first);
  for (CodeRange range : given) {
    if (ranges.empty() || range.first > ranges.back().last + 1)
      ranges.push_back(range);
    ranges.back().last = std::max(ranges.back().last, range.last);
  }
}

CharacterSet CharacterSet::operator|(const CharacterSet &other) const {
  std::vector<CodeRange> both = ranges;
  both.insert(both.end(), other.ranges.begin(), other.ranges.end());
  return CharacterSet(std::move(both));
}

CharacterSet CharacterSet::operator~() const {
  CharacterSet gaps;
  char32_t next = 0;
  for (CodeRange range : ranges) {
    if (next < range.first)
      gaps.ranges.push_back({next, range.first - 1});
    next = range.last + 1;
  }
  if (next <= maxCodePoint)
    gaps.ranges.push_back({next, maxCodePoint});
  return gaps;
}

std::string CharacterSet::toPcre2() const {
  // PCRE2 may try the ranges one by one, so the wide ones, such as the ideographs, come first.
  std::vector<CodeRange> widestFirst = ranges;
  std::ranges::sort(widestFirst, std::greater(),
                    [](CodeRange range) { return range.last - range.first; });
  std::string members;
  for (auto [first, last] : widestFirst) {
    // A range must not start or end at a surrogate, which valid text never contains.
    uint32_t from = isSurrogate(first) ? 0xE000 : first, to = isSurrogate(last) ? 0xD7FF : last;
    if (from == to)
      members += fmt::format("\\x{{{:X}}}", from);
    else if (from < to)
      members += fmt::format("\\x{{{:X}}}-\\x{{{:X}}}", from, to);
  }
  return members.empty() ? "[^\\x{0}-\\x{10FFFF}]" : "[" + members + "]";
}

} // namespace kiln
