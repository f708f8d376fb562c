// Text that tracks the original offset of each character through edits, like NormalizedString in
// `tokenizers`.
#pragma once

#include "runtime/io/tokenizer/Utf8.h"

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

namespace kiln {

struct ByteRange {
  size_t begin, end;

  size_t size() const { return end - begin; }
};

struct AlignedText {
  AlignedText() = default;
  /// `firstOrigin` is the index of the first code point of `original`.
  AlignedText(std::string_view original, uint32_t firstOrigin);

  std::string_view view(ByteRange range) const { return {text.data() + range.begin, range.size()}; }
  AlignedText slice(ByteRange range) const;

  std::string text;
  /// For each byte, the index of its code point in the original text.
  std::vector<uint32_t> origins;
  size_t originalSize = 0;
};

/// Throws if a text has grown too much. A chain of steps that each lengthen it could otherwise make
/// it grow exponentially.
void checkGrowth(size_t originalSize, size_t size);

/// Edits a text from left to right. A text without edits is not copied.
class TextRewriter {
public:
  explicit TextRewriter(AlignedText &target) : target(target) {}

  /// Keeps the bytes since the last range, and drops those of `range`.
  void erase(ByteRange range);
  /// Adds text in place of the last range that was erased.
  void insert(std::string_view text, uint32_t origin);
  void insert(char32_t code, uint32_t origin);
  /// Until this is called, the target is unchanged.
  void commit();

private:
  AlignedText &target;
  AlignedText result;
  size_t copied = 0;
};

/// Replaces each character for which `changes` holds by the code points that `replacementOf`
/// returns, which inherit its origin. `changes` must be false for printable ASCII.
void replaceCharacters(AlignedText &aligned, const auto &changes, const auto &replacementOf) {
  TextRewriter rewriter(aligned);
  std::string_view text = aligned.text;
  for (size_t end = 0; (end = skipPrintableAscii(text, end)) < text.size();) {
    size_t begin = end;
    if (char32_t code = readCodePoint(text, end); changes(code)) {
      rewriter.erase({begin, end});
      for (char32_t part : replacementOf(code))
        rewriter.insert(part, aligned.origins[begin]);
    }
  }
  rewriter.commit();
}

/// A character of a rewritten text, and the number of old characters that it replaces. It inherits
/// the origin of the first of those or, if there are none, of the last character replaced before
/// it.
struct Change {
  char32_t code;
  uint32_t consumed;
};

/// Appends the new text of a segment, or returns false if the segment stays as it is.
using SegmentTransform = std::function<bool(std::string_view segment, std::vector<Change> &)>;

/// Runs a transform in which characters can affect their neighbours. Printable ASCII that is
/// surrounded by printable ASCII is skipped, unless `touchesAscii` is set.
void transformSegments(AlignedText &aligned, const SegmentTransform &transform,
                       bool touchesAscii = false);

} // namespace kiln
