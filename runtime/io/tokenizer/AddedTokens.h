// Finds the tokens, such as [MASK], that are taken whole before the subword model sees the text.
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
  /// It is looked for after normalisation, not before.
  bool normalized = false;
  /// It does not match inside a word.
  bool singleWord = false;
  /// It takes the whitespace before it, or after it.
  bool stripsLeft = false, stripsRight = false;
  /// Decoding may leave it out.
  bool special = false;
};

class AddedTokenMatcher {
public:
  /// Bytes of the text: an added token, or what lies between two.
  struct Stretch {
    size_t begin, end;
    std::optional<int32_t> id;
  };

  /// With `skipsSpecial`, a special token that is found stays part of the text.
  explicit AddedTokenMatcher(bool skipsSpecial) : skipsSpecial(skipsSpecial) {}

  void add(AddedToken token);

  /// Cuts `text` at the leftmost, longest matches. No stretch is empty.
  std::vector<Stretch> split(std::string_view text) const;

private:
  const AddedToken *longestAt(std::string_view text) const;

  /// By first byte, longest first.
  std::array<std::vector<AddedToken>, 256> tokens;
  bool isEmpty = true, skipsSpecial;
};

} // namespace kiln
