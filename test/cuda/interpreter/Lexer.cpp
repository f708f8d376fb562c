// The lexical rules of PTX.
#include "test/cuda/interpreter/Parser.h"

#include "test/cuda/interpreter/Types.h"

#include <algorithm>
#include <cctype>
#include <charconv>

namespace kiln::ptx {

static size_t wordLength(std::string_view text) {
  size_t length = 0;
  for (; length < text.size(); ++length) {
    unsigned char c = text[length];
    if (text.substr(length, 2) == "::")
      ++length;
    else if (!std::isalnum(c) && c != '_' && c != '$' && c != '%' && c != '.')
      break;
  }
  return length;
}

/// The length up to and including `end`, or the length of the whole text.
static size_t lengthThrough(std::string_view text, std::string_view end) {
  size_t position = text.find(end, 1);
  return position == std::string_view::npos ? text.size() : position + end.size();
}

void Lexer::skip(size_t count) {
  currentLine += std::count(rest.begin(), rest.begin() + count, '\n');
  rest.remove_prefix(count);
}

void Lexer::advance() {
  takenLine = currentLine;
  while (!rest.empty()) {
    if (std::isspace(static_cast<unsigned char>(rest[0])))
      skip(1);
    else if (rest.starts_with("//"))
      skip(lengthThrough(rest, "\n"));
    else if (rest.starts_with("/*"))
      skip(lengthThrough(rest, "*/"));
    else
      break;
  }
  current = rest.substr(0, rest.starts_with('"') ? lengthThrough(rest, "\"")
                                                 : std::max<size_t>(wordLength(rest), 1));
  rest.remove_prefix(current.size());
}

std::string_view Lexer::next() {
  std::string_view token = current;
  if (token.empty())
    throw Fault("the text ends early");
  advance();
  return token;
}

bool Lexer::take(std::string_view token) {
  if (current != token)
    return false;
  advance();
  return true;
}

void Lexer::expect(std::string_view token) {
  if (!take(token))
    throw Fault("expected '{}', not '{}'", token, current);
}

bool Lexer::atNumber() const {
  return current == "-" || (!current.empty() && std::isdigit(current[0]));
}

uint64_t Lexer::number() {
  if (take("-"))
    return -number();
  std::string_view token = next(), digits = token;
  int base = token.starts_with('0') ? 8 : 10;
  if (base == 8 && token.find_first_of("xXfFdD") == 1) {
    base = 16;
    digits.remove_prefix(2);
  }
  if (digits.ends_with('U'))
    digits.remove_suffix(1);
  uint64_t value = 0;
  const char *first = digits.data(), *last = first + digits.size();
  auto [end, error] = std::from_chars(first, last, value, base);
  if (error != std::errc() || end != last)
    throw Fault("expected a number, not '{}'", token);
  return value;
}

void Lexer::skipLine() {
  for (int line = takenLine; currentLine == line && !current.empty();)
    advance();
}

} // namespace kiln::ptx
