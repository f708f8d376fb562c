// A lexer that splits PTX text into words, strings and punctuation.
#pragma once

#include <cstdint>
#include <string_view>

namespace kiln::ptx {

/// A word keeps its dots, so "ld.global.f32", ".reg" and "%tid.x" are one token each.
class Lexer {
public:
  explicit Lexer(std::string_view text) : rest(text) { advance(); }

  /// Empty at the end of the text.
  std::string_view peek() const { return current; }
  std::string_view next();
  bool take(std::string_view token);
  void expect(std::string_view token);

  bool atNumber() const;
  /// An integer, or the bits of a floating-point literal in hexadecimal.
  uint64_t number();

  void skipLine();
  /// The line of the token last taken.
  int line() const { return takenLine; }

private:
  void advance();
  void skip(size_t count);

  std::string_view rest, current;
  int currentLine = 1, takenLine = 1;
};

} // namespace kiln::ptx
