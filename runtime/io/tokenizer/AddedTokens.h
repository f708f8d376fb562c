// Added tokens, such as [MASK], are matched as a whole before the subword model sees the text.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kiln {

struct AddedToken {
  std::string content;
  int32_t id = 0;
  /// Matched against the normalized text instead of the raw text.
  bool normalized = false;
  /// Never matches inside a word.
  bool singleWord = false;
  /// `lstrip` and `rstrip`: the token absorbs the whitespace before it or after it.
  bool stripsLeft = false, stripsRight = false;
  /// `skip_special_tokens` omits it when decoding.
  bool special = false;
};

class AddedTokenMatcher {
public:
  /// A byte range of the text: an added token, or the text between two.
  struct Segment {
    size_t begin, end;
    std::optional<int32_t> id;
  };

  /// With `skipsSpecial` (`split_special_tokens`), special tokens are treated as ordinary text.
  explicit AddedTokenMatcher(bool skipsSpecial) : skipsSpecial(skipsSpecial) {}

  void add(AddedToken token);

  /// Splits `text` at the leftmost, longest matches. No segment is empty.
  std::vector<Segment> split(std::string_view text) const;

private:
  const AddedToken *longestAt(std::string_view text) const;

  /// By first byte, longest first.
  std::array<std::vector<AddedToken>, 256> tokens;
  bool isEmpty = true, skipsSpecial;
};

} // namespace kiln
