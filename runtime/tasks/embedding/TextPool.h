// Numbers the distinct texts of a data set.
#pragma once

#include "runtime/base/Error.h"
#include "runtime/io/data/Cells.h"
#include "runtime/io/data/LabelledExamples.h"

#include <algorithm>
#include <deque>
#include <unordered_map>

namespace kiln {

/// An example's anchor, its positive if it has one, and its negatives.
inline std::vector<std::string_view> textsOf(const LabelledText &example) {
  std::vector<std::string_view> texts = {example.text};
  if (example.pair)
    texts.emplace_back(*example.pair);
  texts.insert(texts.end(), example.negatives.begin(), example.negatives.end());
  return texts;
}

class TextPool {
public:
  /// Returns the text's number. A new text gets the next one.
  uint32_t add(std::string_view text) {
    if (auto found = numbers.find(text); found != numbers.end())
      return found->second;
    auto number = static_cast<uint32_t>(texts.size());
    numbers.emplace(texts.emplace_back(text), number);
    return number;
  }

  /// Throws for an empty cell, which among several texts means that one is missing.
  std::vector<uint32_t> add(const LabelledText &example) {
    if (example.pair && std::ranges::any_of(textsOf(example), isBlank))
      throw badInput("one of the example's texts is empty");
    std::vector<uint32_t> all;
    for (std::string_view text : textsOf(example))
      all.push_back(add(text));
    return all;
  }

  size_t size() const { return texts.size(); }
  const std::string &operator[](uint32_t number) const { return texts[number]; }

private:
  std::deque<std::string> texts;
  std::unordered_map<std::string_view, uint32_t> numbers;
};

} // namespace kiln
