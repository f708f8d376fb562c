// Guards the JSON library against deep nesting and rewords its errors.
#include "runtime/base/Json.h"

#include "runtime/base/Error.h"

#include <algorithm>

namespace kiln {

static size_t lineAt(std::string_view text, size_t offset) {
  return 1 + std::ranges::count(text.substr(0, offset), '\n');
}

/// Calls `visit` with the offset of each bracket and comma outside strings, and the nesting depth
/// after it. Stops when `visit` returns false.
static void scanStructure(std::string_view text, auto visit) {
  int64_t depth = 0;
  bool inString = false;
  for (size_t i = 0; i < text.size(); ++i) {
    char letter = text[i];
    if (letter == '"') {
      inString = !inString;
    } else if (inString) {
      i += letter == '\\';
    } else if (int step = (letter == '[' || letter == '{') - (letter == ']' || letter == '}');
               step != 0 || letter == ',') {
      depth += step;
      if (!visit(i, depth))
        return;
    }
  }
}

static void checkDepth(std::string_view text, std::string_view source) {
  scanStructure(text, [&](size_t offset, int64_t depth) {
    if (depth > maxJsonDepth)
      throw badInput("{}:{}: JSON is nested deeper than the limit of {}", source,
                     lineAt(text, offset), maxJsonDepth);
    return true;
  });
}

static std::string_view withoutSpace(std::string_view text) {
  constexpr std::string_view space = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(space), text.size()));
  return text.substr(0, text.find_last_not_of(space) + 1);
}

std::optional<std::vector<std::string_view>> splitJson(std::string_view text) {
  text = withoutSpace(text);
  if (!(text.starts_with('[') && text.ends_with(']')) &&
      !(text.starts_with('{') && text.ends_with('}')))
    return std::nullopt;
  std::vector<std::string_view> parts;
  size_t start = 1;
  bool isClosed = false;
  scanStructure(text, [&](size_t offset, int64_t depth) {
    if (depth > 1 || (depth == 1 && text[offset] != ','))
      return depth <= maxJsonDepth;
    std::string_view part = withoutSpace(text.substr(start, offset - start));
    isClosed = depth == 0 && offset + 1 == text.size() && (!part.empty() || parts.empty());
    if (!part.empty())
      parts.push_back(part);
    start = offset + 1;
    return depth == 1 && !part.empty();
  });
  return isClosed ? std::optional(std::move(parts)) : std::nullopt;
}

/// Strips the "[json.exception...] parse error at ...: " prefix from the library's message, and
/// also the input that it quotes, which may be long or binary.
static std::string_view reasonOf(const Json::exception &error) {
  std::string_view message = error.what();
  size_t colon = message.find(": ");
  message.remove_prefix((colon != std::string_view::npos ? colon : message.find("] ")) + 2);
  return message.substr(0, std::min<size_t>(message.find("; last read"), 200));
}

Json parseJson(std::string_view text, std::string_view source) {
  checkDepth(text, source);
  try {
    return Json::parse(text);
  } catch (const Json::parse_error &error) {
    throw badInput("{}:{}: not valid JSON: {}", source, lineAt(text, error.byte - 1),
                   reasonOf(error));
  } catch (const Json::exception &error) {
    throw badInput("{}: not valid JSON: {}", source, reasonOf(error));
  }
}

} // namespace kiln
