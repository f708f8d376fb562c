// Each normalizer of `tokenizers` is one pass over the text, except BERT's, which is up to five.
#include "runtime/io/tokenizer/Normalizer.h"

#include "runtime/base/Base64.h"
#include "runtime/io/tokenizer/AlignedText.h"
#include "runtime/io/tokenizer/ByteLevel.h"
#include "runtime/io/tokenizer/SentencePiece.h"
#include "runtime/io/tokenizer/Unicode.h"

#include <algorithm>
#include <array>
#include <map>
#include <utility>

namespace kiln {
namespace {

struct NormalForm {
  /// Compatibility characters, such as ligatures, are decomposed too.
  bool isCompatible = false;
  bool isComposed = false;

  void operator()(AlignedText &text) const;
};

// Unicode normalization decomposes, reorders the combining marks, and recomposes (UAX #15).

/// Sorts a run of combining marks by class. Those of one class keep their order.
void sortMarks(std::span<Change> marks) {
  std::multimap<int, Change> byClass;
  for (Change mark : marks)
    byClass.emplace(combiningClass(mark.code), mark);
  std::ranges::transform(byClass, marks.begin(), [](const auto &entry) { return entry.second; });
}

void orderMarks(std::span<Change> characters) {
  auto isStarter = [](Change character) { return combiningClass(character.code) == 0; };
  for (auto run = characters.begin(); run != characters.end();) {
    auto end = std::find_if(run, characters.end(), isStarter);
    if (end - run > 1)
      sortMarks({run, end});
    run = std::max(end, run + 1);
  }
}

/// A character composes with the last starter, unless a character between them has the same or a
/// higher combining class.
void composeMarks(std::vector<Change> &characters) {
  size_t kept = 0;
  Change *starter = nullptr;
  int lastClass = 0;
  for (Change character : characters) {
    int ownClass = combiningClass(character.code);
    bool reachesStarter = starter && (lastClass == 0 || lastClass < ownClass);
    if (auto composite = reachesStarter ? compose(starter->code, character.code) : std::nullopt) {
      *starter = {*composite, starter->consumed + character.consumed};
      continue;
    }
    if (ownClass == 0)
      starter = &characters[kept];
    lastClass = ownClass;
    characters[kept++] = character;
  }
  characters.resize(kept);
}

bool isInert(std::string_view segment, bool isComposed) {
  for (size_t position = 0; position < segment.size();) {
    char32_t code = readCodePoint(segment, position);
    if (isDecomposable(code) || combiningClass(code) != 0 || (isComposed && mayCompose(code)))
      return false;
  }
  return true;
}

void NormalForm::operator()(AlignedText &text) const {
  transformSegments(text, [this](std::string_view segment, std::vector<Change> &characters) {
    if (isInert(segment, isComposed))
      return false;
    for (size_t position = 0; position < segment.size();) {
      char32_t code = readCodePoint(segment, position);
      if (!isDecomposable(code)) {
        characters.push_back({code, 1});
        continue;
      }
      uint32_t consumed = 1;
      for (char32_t part : decompose(code, isCompatible))
        characters.push_back({part, std::exchange(consumed, 0)});
    }
    orderMarks(characters);
    if (isComposed)
      composeMarks(characters);
    return true;
  });
}

} // namespace

static void eraseCharacters(AlignedText &text, bool (*isErased)(char32_t)) {
  replaceCharacters(text, isErased, [](char32_t) { return std::u32string_view(); });
}

/// Erases the characters that match `isErased`, and replaces the others that match `isSpace` with a
/// space.
static void cleanCharacters(AlignedText &text, bool (*isErased)(char32_t),
                            bool (*isSpace)(char32_t)) {
  replaceCharacters(
      text, [&](char32_t code) { return isErased(code) || isSpace(code); },
      [&](char32_t code) { return std::u32string_view(isErased(code) ? U"" : U" "); });
}

static void cleanForNmt(AlignedText &text) {
  auto isErased = [](char32_t code) {
    return (code >= 0x1 && code <= 0x8) || code == 0xB || (code >= 0xE && code <= 0x1F) ||
           code == 0x7F || code == 0x8F || code == 0x9F;
  };
  auto isSpace = [](char32_t code) {
    constexpr std::u32string_view spaces =
        U"\t\n\f\r\u1680\u200B\u200C\u200D\u200E\u200F\u2028\u2029\u2581\uFEFF\uFFFD";
    return spaces.find(code) != std::u32string_view::npos;
  };
  cleanCharacters(text, isErased, isSpace);
}

static void lowerCaseText(AlignedText &text) {
  for (char &byte : text.text)
    byte = static_cast<char>(byte >= 'A' && byte <= 'Z' ? byte - 'A' + 'a' : byte);
  replaceCharacters(text, hasLowerCase, [](char32_t code) { return lowerCase(code); });
}

static void spaceIdeographs(AlignedText &text) {
  replaceCharacters(text, isIdeograph, [](char32_t code) { return std::array{U' ', code, U' '}; });
}

static void stripWhitespace(AlignedText &text, bool stripsLeft, bool stripsRight) {
  size_t size = text.text.size();
  size_t begin = stripsLeft ? skipWhitespace(text.text, 0) : 0;
  size_t end = stripsRight ? skipWhitespaceBackwards(text.text, size, begin) : size;
  if (end - begin < size)
    text = text.slice({begin, end});
}

static auto buildReplace(const Step &step) {
  Regex pattern = step.getPattern();
  // `tokenizers` gives an empty span to text inserted at the very start, which misaligns later
  // steps.
  if (pattern.mayMatchEmpty())
    throw step.invalidValue("pattern", "one that cannot match an empty text");
  return [pattern, content = step.getString("content")](AlignedText &text) {
    TextRewriter rewriter(text);
    for (ByteRange match : pattern.findAll(text.text)) {
      rewriter.erase(match);
      rewriter.insert(content, text.origins[match.end - 1]);
    }
    rewriter.commit();
  };
}

static auto buildPrepend(const Step &step) {
  return [prefix = step.getNonEmptyString("prepend")](AlignedText &text) {
    TextRewriter rewriter(text);
    if (!text.text.empty())
      rewriter.insert(prefix, text.origins.front());
    rewriter.commit();
  };
}

static PrecompiledCharsMap readCharsMap(const Step &step) {
  std::optional<std::string> compiled = decodeBase64(step.getString("precompiled_charsmap"));
  if (std::optional<PrecompiledCharsMap> map =
          compiled ? PrecompiledCharsMap::parse(*compiled) : std::nullopt)
    return std::move(*map);
  throw badInput("{}: precompiled_charsmap is damaged; download or save the tokenizer again",
                 step.source());
}

void Normalizer::addBertPasses(const Step &step) {
  bool lowers = step.get("lowercase", true);
  if (step.get("clean_text", true))
    passes.emplace_back([](AlignedText &text) { cleanCharacters(text, isControl, isWhitespace); });
  if (step.get("handle_chinese_chars", true))
    passes.emplace_back(spaceIdeographs);
  if (step.get("strip_accents", lowers)) {
    passes.emplace_back(NormalForm());
    passes.emplace_back([](AlignedText &text) { eraseCharacters(text, isAccent); });
  }
  if (lowers)
    passes.emplace_back(lowerCaseText);
  hasLowerCasing |= lowers;
}

Normalizer::Normalizer(std::span<const Step> steps) {
  for (const Step &step : steps) {
    std::string type = step.type();
    hasLowerCasing |= type == "Lowercase";
    if (type == "BertNormalizer")
      addBertPasses(step);
    else if (type == "Lowercase")
      passes.emplace_back(lowerCaseText);
    else if (type.starts_with("NF"))
      passes.emplace_back(NormalForm{type.starts_with("NFK"), type.ends_with('C')});
    else if (type == "StripAccents")
      passes.emplace_back([](AlignedText &text) { eraseCharacters(text, isMark); });
    else if (type == "Nmt")
      passes.emplace_back(cleanForNmt);
    else if (type == "Strip")
      passes.emplace_back([left = step.get("strip_left", true),
                           right = step.get("strip_right", true)](AlignedText &text) {
        stripWhitespace(text, left, right);
      });
    else if (type == "Replace")
      passes.emplace_back(buildReplace(step));
    else if (type == "Prepend")
      passes.emplace_back(buildPrepend(step));
    else if (type == "Precompiled")
      passes.emplace_back(readCharsMap(step));
    else if (type == "ByteLevel")
      passes.emplace_back([](AlignedText &text) { encodeByteLevel(text, {}); });
    else
      throw unimplemented(step);
  }
}

void Normalizer::normalize(AlignedText &text) const {
  for (const Pass &pass : passes)
    pass(text);
}

} // namespace kiln
