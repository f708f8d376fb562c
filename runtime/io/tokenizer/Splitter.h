// Splits words at delimiters, with the five `SplitDelimiterBehavior`s of `tokenizers`.
#pragma once

#include "runtime/io/tokenizer/PreTokenizer.h"

#include <utility>

namespace kiln {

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

} // namespace kiln
