// The JSON library checks the syntax and reads scalars but keeps no positions, so a second walk
// over the text, which is then known to be valid, builds the tree.
#include "compiler/decisions/LocatedJson.h"

#include "runtime/base/EditDistance.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>

namespace kiln {

/// A user's value as JSON, cut short enough for a message.
static std::string excerptOf(const Json &value) {
  constexpr size_t longest = 60;
  if (value.is_structured())
    return value.is_object() ? "an object" : "an array";
  std::string text = value.dump(-1, ' ', /*ensure_ascii=*/true);
  return text.size() > longest ? text.substr(0, longest) + "..." : text;
}

namespace {

class JsonLocator {
public:
  JsonLocator(std::string_view text, std::string_view file) : rest(text), file(file) {}

  LocatedJson readValue() {
    char first = peek();
    LocatedJson node{.file = file, .line = line};
    if (first != '{' && first != '[') {
      node.value = readScalar();
      return node;
    }
    node.value = first == '{' ? Json::object() : Json::array();
    rest.remove_prefix(1);
    std::map<std::string, size_t> keyLines;
    while (peek() != '}' && peek() != ']')
      node.children.push_back(first == '{' ? readMember(keyLines) : readValue());
    rest.remove_prefix(1);
    return node;
  }

private:
  LocatedJson readMember(std::map<std::string, size_t> &keyLines) {
    size_t keyLine = line;
    Json key = readScalar();
    LocatedJson member = readValue();
    member.key = key.get<std::string>();
    member.line = keyLine;
    if (auto [earlier, isNew] = keyLines.emplace(member.key, keyLine); !isNew)
      throw member.error(fmt::format("the key {} is already given on line {}; remove one of them",
                                     excerptOf(key), earlier->second));
    return member;
  }

  Json readScalar() {
    size_t length = 1;
    if (rest[0] == '"') {
      while (rest[length] != '"')
        length += rest[length] == '\\' ? 2 : 1;
      ++length;
    } else {
      length = std::min(rest.find_first_not_of("+-.0123456789Eaeflnrstu"), rest.size());
    }
    Json scalar = Json::parse(rest.substr(0, length));
    rest.remove_prefix(length);
    return scalar;
  }

  /// Skips blanks, separators and a byte-order mark, and gives the character after them.
  char peek() {
    size_t gap = rest.find_first_not_of(" \t\r\n,:\xEF\xBB\xBF");
    line += std::ranges::count(rest.substr(0, gap), '\n');
    rest.remove_prefix(gap);
    return rest[0];
  }

  std::string_view rest;
  std::string_view file;
  size_t line = 1;
};

} // namespace

LocatedJson LocatedJson::parse(std::string_view text, std::string_view file) {
  if (text.substr(0, 4).find('\0') != std::string_view::npos)
    throw badInput("{}:1: the file is UTF-16, UTF-32 or not text; save it as UTF-8", file);
  parseJson(text, file);
  return JsonLocator(text, file).readValue();
}

std::string LocatedJson::where() const { return fmt::format("{}:{}", file, line); }

Error LocatedJson::error(std::string_view reason) const {
  return badInput("{}: {}", where(), reason);
}

Error LocatedJson::mismatch(std::string_view expected) const {
  std::string subject = key.empty() ? "expected" : fmt::format("\"{}\" must be", key);
  return error(fmt::format("{} {}, not {}", subject, expected, excerptOf(value)));
}

std::span<const LocatedJson> LocatedJson::members(std::span<const std::string> keys) const {
  if (!value.is_object())
    throw mismatch("an object");
  for (const LocatedJson &member : children)
    if (std::ranges::find(keys, member.key) == keys.end())
      throw member.error(fmt::format("unknown key {}; did you mean \"{}\"? The keys here are {}",
                                     excerptOf(member.key), closestMatch(member.key, keys),
                                     fmt::join(keys, ", ")));
  return children;
}

const std::string &LocatedJson::text() const {
  if (!value.is_string())
    throw mismatch("a string");
  return value.get_ref<const std::string &>();
}

bool LocatedJson::boolean() const {
  if (!value.is_boolean())
    throw mismatch("true or false");
  return value.get<bool>();
}

int64_t LocatedJson::integer(int64_t least, int64_t most) const {
  // As in JSON Schema, 2.0 is an integer.
  if (value.is_number()) {
    auto number = value.get<double>();
    if (number >= least && number <= most && number == static_cast<int64_t>(number))
      return static_cast<int64_t>(number);
  }
  throw mismatch(fmt::format("an integer from {} to {}", least, most));
}

size_t LocatedJson::choice(std::span<const std::string> names) const {
  if (!value.is_string())
    throw mismatch(fmt::format("one of \"{}\"", fmt::join(names, "\", \"")));
  auto found = std::ranges::find(names, text());
  if (found == names.end())
    throw error(fmt::format("\"{}\" cannot be {}; did you mean \"{}\"? The values are {}", key,
                            excerptOf(value), closestMatch(text(), names), fmt::join(names, ", ")));
  return found - names.begin();
}

} // namespace kiln
