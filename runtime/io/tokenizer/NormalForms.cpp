// Unicode normalization decomposes, reorders the combining marks, and recomposes (UAX #15).
#include "runtime/io/tokenizer/NormalForms.h"

#include "runtime/io/tokenizer/Unicode.h"

#include <algorithm>
#include <map>
#include <utility>

namespace kiln {

/// Sorts a run of combining marks by class. Those of one class keep their order.
static void sortMarks(std::span<Change> marks) {
  std::multimap<int, Change> byClass;
  for (Change mark : marks)
    byClass.emplace(combiningClass(mark.code), mark);
  std::ranges::transform(byClass, marks.begin(), [](const auto &entry) { return entry.second; });
}

static void orderMarks(std::span<Change> characters) {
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
static void composeMarks(std::vector<Change> &characters) {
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

static bool isInert(std::string_view segment, bool isComposed) {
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

} // namespace kiln
