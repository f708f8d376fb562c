// A set of code points, for the character classes of patterns.
#pragma once

#include "runtime/io/tokenizer/Unicode.h"

namespace kiln {

class CharacterSet {
public:
  CharacterSet() = default;
  /// The ranges may overlap, and be in any order.
  explicit CharacterSet(std::vector<CodeRange> ranges);

  CharacterSet operator|(const CharacterSet &other) const;
  CharacterSet operator~() const;

  bool isAscii() const { return ranges.empty() || ranges.back().last < 0x80; }

  /// Formats the set as a PCRE2 character class.
  std::string toPcre2() const;

private:
  /// Sorted, and neither overlapping nor adjacent.
  std::vector<CodeRange> ranges;
};

} // namespace kiln
