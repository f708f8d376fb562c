// Guards the JSON library against deep nesting and rewords its errors.
#include "runtime/base/Json.h"

#include "runtime/base/Error.h"

#include <algorithm>

namespace kiln {

static size_t lineAt(std::string_view text, size_t offset) {
  return 1 + std::ranges::count(text.substr(0, offset), '\n');
}

static void checkDepth(std::string_view text, std::string_view source) {
  int depth = 0;
  bool inString = false;
  for (size_t i = 0; i < text.size(); ++i) {
    char letter = text[i];
    if (letter == '"')
      inString = !inString;
    else if (inString)
      i += letter == '\\';
    else if (letter == ']' || letter == '}')
      --depth;
    else if ((letter == '[' || letter == '{') && ++depth > maxJsonDepth)
      throw badInput("{}:{}: JSON is nested deeper than the limit of {}", source, lineAt(text, i),
                     maxJsonDepth);
  }
}

/// The library's message after its "[json.exception...] parse error at ...: " preamble, without
/// the input that it quotes, which may be long or not text.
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
