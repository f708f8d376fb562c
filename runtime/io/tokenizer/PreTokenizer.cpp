// Each pre-tokenizer of `tokenizers` becomes one or more passes that split or rewrite the words.
#include "runtime/io/tokenizer/PreTokenizer.h"

#include "runtime/io/tokenizer/ByteLevel.h"
#include "runtime/io/tokenizer/Unicode.h"

#include <array>
#include <utility>

namespace kiln {
namespace {

/// Splits words at delimiters, with the five `SplitDelimiterBehavior`s of `tokenizers`.
enum class DelimiterBehavior { Isolated, Removed, MergedWithPrevious, MergedWithNext, Contiguous };

/// Receives a word as a sequence of pieces, each a delimiter or not, and builds new words from
/// them.
class Splitter {
public:
  static constexpr size_t usualWordBytes = 4;

  explicit Splitter(DelimiterBehavior behavior) : behavior(behavior) {}

  /// Replaces each word of `text` by the pieces that `cut` adds for it.
  void split(SplitText &text, const auto &cut) {
    words.reserve(std::max(text.words.size(), text.text.size() / usualWordBytes));
    for (ByteRange word : text.words) {
      isFirst = true;
      position = word.begin;
      cut(word);
    }
    std::erase_if(words, [](ByteRange word) { return word.size() == 0; });
    text.words = std::move(words);
  }

  /// The piece starts where the last one ended.
  void add(size_t end, bool isDelimiter) {
    if (!std::exchange(isFirst, false) && joinsLast(isDelimiter))
      words.back().end = end;
    else if (!isDelimiter || behavior != DelimiterBehavior::Removed)
      words.push_back({position, end});
    position = end;
    followsDelimiter = isDelimiter;
  }

  /// Like `add`, but skips an empty piece.
  void addGap(size_t end, bool isDelimiter = false) {
    if (position < end)
      add(end, isDelimiter);
  }

private:
  bool joinsLast(bool isDelimiter) const {
    using enum DelimiterBehavior;
    return (behavior == MergedWithPrevious && isDelimiter && !followsDelimiter) ||
           (behavior == MergedWithNext && !isDelimiter && followsDelimiter) ||
           (behavior == Contiguous && isDelimiter == followsDelimiter);
  }

  DelimiterBehavior behavior;
  std::vector<ByteRange> words;
  size_t position = 0;
  bool isFirst = true, followsDelimiter = false;
};

} // namespace

static DelimiterBehavior readBehavior(const Step &step) {
  constexpr std::string_view names[] = {"Isolated", "Removed", "MergedWithPrevious",
                                        "MergedWithNext", "Contiguous"};
  return static_cast<DelimiterBehavior>(step.getChoice("behavior", names));
}

PrependScheme readPrependScheme(const Step &metaspace) {
  constexpr std::string_view names[] = {"always", "first", "never"};
  auto scheme = static_cast<PrependScheme>(metaspace.getChoice("prepend_scheme", names));
  if (!metaspace.get("add_prefix_space", true) && scheme != PrependScheme::Never)
    throw metaspace.invalidValue("add_prefix_space", R"(true, unless prepend_scheme is "never")");
  return scheme;
}

/// Splits at every character that matches `isDelimiter`.
static auto splitAtCharacters(auto isDelimiter, DelimiterBehavior behavior) {
  // This table is a fast path that skips most bytes without decoding them.
  std::array<bool, 256> mayStartDelimiter;
  for (char32_t byte = 0; byte < mayStartDelimiter.size(); ++byte)
    mayStartDelimiter[byte] = byte < 0x80 ? isDelimiter(byte) : byte >= 0xC0;
  return [=](SplitText &split) {
    std::string_view text = split.text;
    Splitter splitter(behavior);
    splitter.split(split, [&](ByteRange word) {
      for (size_t begin = word.begin; begin < word.end; ++begin) {
        auto byte = static_cast<uint8_t>(text[begin]);
        if (!mayStartDelimiter[byte])
          continue;
        size_t end = begin;
        char32_t code = readCodePoint(text, end);
        if (byte < 0x80 || isDelimiter(code)) {
          splitter.addGap(begin);
          splitter.add(end, true);
        }
      }
      splitter.addGap(word.end);
    });
  };
}

static auto splitAtCharacter(char32_t delimiter, DelimiterBehavior behavior) {
  return splitAtCharacters([=](char32_t code) { return code == delimiter; }, behavior);
}

/// Removes whitespace and isolates punctuation. This is the most common pre-tokenizer, so it has a
/// dedicated single pass.
static void splitLikeBert(SplitText &split) {
  std::string_view text = split.text;
  std::vector<ByteRange> words;
  words.reserve(text.size() / Splitter::usualWordBytes);
  for (auto [begin, limit] : split.words) {
    for (size_t end = begin; end < limit;) {
      if (char lower = static_cast<char>(text[end] | 0x20); lower >= 'a' && lower <= 'z') {
        ++end;
        continue;
      }
      size_t position = end;
      char32_t code = readCodePoint(text, end);
      bool isSpace = code == ' ' || isWhitespace(code);
      if (!isSpace && !isPunctuation(code))
        continue;
      if (begin < position)
        words.push_back({begin, position});
      if (!isSpace)
        words.push_back({position, end});
      begin = end;
    }
    if (begin < limit)
      words.push_back({begin, limit});
  }
  split.words = std::move(words);
}

/// Splits each word into pieces. Given the rest of the word, `firstSize` returns the next piece's
/// size in bytes.
static auto splitBySize(auto firstSize) {
  return [=](SplitText &split) {
    Splitter splitter(DelimiterBehavior::Isolated);
    splitter.split(split, [&](ByteRange rest) {
      while (rest.size() > 0)
        splitter.add(rest.begin += firstSize(split.view(rest)), false);
    });
  };
}

static auto splitAtPattern(const Step &step) {
  return [pattern = step.getPattern(), behavior = readBehavior(step),
          isInverted = step.get("invert", false)](SplitText &split) {
    Splitter splitter(behavior);
    splitter.split(split, [&](ByteRange word) {
      for (ByteRange match : pattern.findAll(split.view(word))) {
        splitter.addGap(word.begin + match.begin, isInverted);
        splitter.add(word.begin + match.end, !isInverted);
      }
      splitter.addGap(word.end, isInverted);
    });
  };
}

/// Replaces each space with `mark`, and prepends `mark` to the words that `scheme` selects unless
/// they already start with it.
static void markSpaces(SplitText &split, std::string_view mark, PrependScheme scheme) {
  std::string_view text = split.text;
  size_t size = text.size() + (std::ranges::count(text, ' ') + split.words.size()) * mark.size();
  std::string marked(size, '\0');
  std::vector<uint32_t> origins(size);
  size = 0;
  auto put = [&, bytes = marked.data(), places = origins.data()](char byte, uint32_t origin) {
    bytes[size] = byte;
    places[size++] = origin;
  };
  auto putMark = [&](uint32_t origin) {
    for (char byte : mark)
      put(byte, origin);
  };
  std::span oldOrigins = split.origins;
  for (ByteRange &word : split.words) {
    auto [begin, end] = word;
    bool wantsMark = scheme == PrependScheme::Always ||
                     (scheme == PrependScheme::First && oldOrigins[begin] == 0);
    size_t start = size;
    if (wantsMark && text[begin] != ' ' && !split.view(word).starts_with(mark))
      putMark(oldOrigins[begin]);
    for (size_t at = begin; at < end; ++at)
      text[at] == ' ' ? putMark(oldOrigins[at]) : put(text[at], oldOrigins[at]);
    word = {start, size};
  }
  checkGrowth(split.originalSize, size);
  marked.resize(size);
  origins.resize(size);
  split.text = std::move(marked);
  split.origins = std::move(origins);
}

static auto markSpacesWith(char32_t mark, PrependScheme scheme) {
  return [encoded = EncodedCharacter(mark), scheme](SplitText &split) {
    markSpaces(split, encoded.view(), scheme);
  };
}

/// Returns the size in bytes of the leading run of word characters, or of non-word characters.
static size_t firstRunSize(std::string_view text) {
  size_t end = 0;
  bool isWord = isWordCharacter(readCodePoint(text, end));
  for (size_t next = end;
       end < text.size() && isWordCharacter(readCodePoint(text, next)) == isWord;)
    end = next;
  return end;
}

PreTokenizer::PreTokenizer(std::span<const Step> steps) {
  using enum DelimiterBehavior;
  for (const Step &step : steps) {
    std::string type = step.type();
    if (type == "WhitespaceSplit") {
      passes.emplace_back(splitAtCharacters(isWhitespace, Removed));
    } else if (type == "Whitespace") {
      passes.emplace_back(splitAtCharacters(isWhitespace, Removed));
      passes.emplace_back(splitBySize(firstRunSize));
    } else if (type == "BertPreTokenizer") {
      passes.emplace_back(splitLikeBert);
    } else if (type == "Punctuation") {
      passes.emplace_back(splitAtCharacters(isPunctuation, readBehavior(step)));
    } else if (type == "Digits") {
      bool individualDigits = step.get("individual_digits", false);
      passes.emplace_back(splitAtCharacters(isNumeric, individualDigits ? Isolated : Contiguous));
    } else if (type == "CharDelimiterSplit") {
      passes.emplace_back(splitAtCharacter(step.getCharacter("delimiter"), Removed));
    } else if (type == "Split") {
      passes.emplace_back(splitAtPattern(step));
    } else if (type == "FixedLength") {
      size_t length = step.getSize("length", 5, INT32_MAX);
      passes.emplace_back(splitBySize(
          [length](std::string_view rest) { return sliceCodePoints(rest, 0, length).size(); }));
    } else if (type == "Metaspace") {
      char32_t mark = step.getCharacter("replacement");
      passes.emplace_back(markSpacesWith(mark, readPrependScheme(step)));
      if (step.get("split", true))
        passes.emplace_back(splitAtCharacter(mark, MergedWithNext));
    } else if (type == "ByteLevel") {
      if (step.get("add_prefix_space", true))
        passes.emplace_back(markSpacesWith(' ', PrependScheme::Always));
      if (step.get("use_regex", true))
        passes.emplace_back(splitBySize(firstWordSize));
      passes.emplace_back([](SplitText &split) { encodeByteLevel(split, split.words); });
    } else {
      throw unimplemented(step);
    }
  }
}

SplitText PreTokenizer::split(AlignedText text) const {
  SplitText split{std::move(text)};
  if (!split.text.empty())
    split.words.push_back({0, split.text.size()});
  for (const auto &pass : passes)
    pass(split);
  return split;
}

} // namespace kiln
