// Runs BERT's steps in one pass: clean, space ideographs, strip accents, lower the case.
#include "runtime/text/Normalizer.h"

#include "runtime/text/Unicode.h"
#include "runtime/text/Utf8.h"

#include <algorithm>

namespace kiln {
namespace {

class NormalizingPass {
public:
  NormalizingPass(const Normalizer &steps, size_t size) : steps(steps) {
    result.text.reserve(size);
    result.origins.reserve(size);
  }

  /// No step but the last changes these, and they are nearly all of English.
  void addPrintableAscii(char letter, uint32_t origin) {
    if (!marks.empty())
      flushMarks();
    bool lower = steps.lowerCase && letter >= 'A' && letter <= 'Z';
    result.text.push_back(lower ? letter - 'A' + 'a' : letter);
    result.origins.push_back(origin);
  }

  void add(char32_t code, uint32_t origin) {
    if (steps.cleanText && isControl(code))
      return;
    if (steps.cleanText && isWhitespace(code))
      return addPrintableAscii(' ', origin);
    bool spaced = steps.spaceIdeographs && isIdeograph(code);
    if (spaced)
      addPrintableAscii(' ', origin);
    if (steps.stripAccents)
      addDecomposed(code, origin);
    else
      emit(code, origin);
    if (spaced)
      addPrintableAscii(' ', origin);
  }

  NormalizedText finish() {
    flushMarks();
    return std::move(result);
  }

private:
  struct Mark {
    char32_t code;
    /// Its combining class, and then its place in the run.
    std::pair<int, size_t> order;
    /// The first part of its character's decomposition.
    bool leads;
  };

  void addDecomposed(char32_t code, uint32_t origin) {
    bool leads = true;
    for (char32_t part : decompose(code)) {
      if (int order = combiningClass(part)) {
        marks.push_back({part, {order, marks.size()}, leads});
        if (leads)
          markOrigins.push_back(origin);
      } else {
        flushMarks();
        lastOrigin = origin;
        if (!isAccent(part))
          emit(part, origin);
      }
      leads = false;
    }
  }

  /// Puts a run of combining marks in canonical order. As in `tokenizers`, the origins stay where
  /// they are while the marks move, so offsets never run backwards.
  void flushMarks() {
    std::ranges::sort(marks, {}, &Mark::order);
    auto origin = markOrigins.begin();
    for (const Mark &mark : marks) {
      if (mark.leads)
        lastOrigin = *origin++;
      if (!isAccent(mark.code))
        emit(mark.code, lastOrigin);
    }
    marks.clear();
    markOrigins.clear();
  }

  void emit(char32_t code, uint32_t origin) {
    for (char32_t part : steps.lowerCase ? lowerCase(code) : std::u32string{code})
      appendCodePoint(result.text, part);
    result.origins.resize(result.text.size(), origin);
  }

  const Normalizer &steps;
  NormalizedText result;
  std::vector<Mark> marks;
  std::vector<uint32_t> markOrigins;
  uint32_t lastOrigin = 0;
};

NormalizedText runBertSteps(const Normalizer &steps, std::string_view text, uint32_t firstOrigin) {
  NormalizingPass pass(steps, text.size());
  uint32_t origin = firstOrigin;
  for (size_t position = 0; position < text.size(); ++origin) {
    if (text[position] >= ' ' && text[position] <= '~')
      pass.addPrintableAscii(text[position++], origin);
    else
      pass.add(readCodePoint(text, position), origin);
  }
  return pass.finish();
}

NormalizedText tidySpaces(const Normalizer &steps, const NormalizedText &whole) {
  std::string_view text = whole.text;
  size_t first = text.size(), last = 0;
  for (size_t next = 0; next < text.size();)
    if (size_t position = next; !isWhitespace(readCodePoint(text, next)))
      std::tie(first, last) = std::pair(std::min(first, position), next);
  text = text.substr(0, steps.stripsRight ? last : text.size());

  NormalizedText result;
  for (size_t position = steps.stripsLeft ? first : 0; position < text.size();) {
    size_t end = std::min(text.find_first_not_of(' ', position), text.size());
    bool isRun = steps.spaceRun && end - position > 1;
    result.text += isRun ? std::string_view(*steps.spaceRun) : text.substr(position, 1);
    position = isRun ? end : position + 1;
    result.origins.resize(result.text.size(), whole.origins[position - 1]);
  }
  return result;
}

} // namespace

NormalizedText Normalizer::normalize(std::string_view text, uint32_t firstOrigin) const {
  NormalizedText result =
      map ? map->apply(text, firstOrigin) : runBertSteps(*this, text, firstOrigin);
  if (stripsLeft || stripsRight || spaceRun)
    return tidySpaces(*this, result);
  return result;
}

} // namespace kiln
