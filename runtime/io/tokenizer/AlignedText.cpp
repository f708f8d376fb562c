// Updates origins with the same rules as `tokenizers`, so that the offsets match.
#include "runtime/io/tokenizer/AlignedText.h"

#include "runtime/base/Error.h"

#include <algorithm>

namespace kiln {

AlignedText::AlignedText(std::string_view original, uint32_t firstOrigin)
    : text(original), origins(original.size()), originalSize(original.size()) {
  uint32_t origin = firstOrigin - 1;
  std::ranges::transform(original, origins.begin(),
                         [&](char byte) { return origin += !isContinuationByte(byte); });
}

AlignedText AlignedText::slice(ByteRange range) const {
  AlignedText part;
  part.text = view(range);
  part.origins.assign(origins.begin() + range.begin, origins.begin() + range.end);
  part.originalSize = originalSize;
  return part;
}

void checkGrowth(size_t originalSize, size_t size) {
  // NFKD, then Metaspace, then ByteLevel make the worst character about 25 times as long.
  constexpr size_t maxGrowth = 64, allowance = 4096;
  if (size > maxGrowth * originalSize + allowance)
    throw badInput("the tokenizer's stages expand the text past the limit of {} times its size",
                   maxGrowth);
}

void TextRewriter::erase(ByteRange range) {
  if (result.origins.capacity() == 0) {
    result.text.reserve(target.text.size());
    result.origins.reserve(target.text.size());
  }
  if (copied < range.begin) {
    result.text += target.view({copied, range.begin});
    result.origins.insert(result.origins.end(), target.origins.begin() + copied,
                          target.origins.begin() + range.begin);
  }
  copied = range.end;
}

void TextRewriter::insert(std::string_view text, uint32_t origin) {
  checkGrowth(target.originalSize, result.text.size() + text.size());
  for (char byte : text) {
    result.text.push_back(byte);
    result.origins.push_back(origin);
  }
}

void TextRewriter::insert(char32_t code, uint32_t origin) {
  insert(EncodedCharacter(code).view(), origin);
}

void TextRewriter::commit() {
  if (copied == 0 && result.text.empty())
    return;
  erase({target.text.size(), target.text.size()});
  target.text = std::move(result.text);
  target.origins = std::move(result.origins);
}

/// Finds the next run that is not printable ASCII, plus one printable character on either side.
static ByteRange findSegment(std::string_view text, size_t from) {
  size_t end = skipPrintableAscii(text, from);
  if (end == text.size())
    return {end, end};
  size_t begin = std::max(end, from + 1) - 1;
  do
    ++end;
  while (end < text.size() && !(isPrintableAscii(text[end - 1]) && isPrintableAscii(text[end])));
  return {begin, end};
}

void transformSegments(AlignedText &aligned, const SegmentTransform &transform, bool touchesAscii) {
  std::string_view text = aligned.text;
  // Characters dropped at the very start have no Change that accounts for them. That shifts every
  // later origin, so such a text is processed as one segment.
  bool isOneSegment = touchesAscii || (!text.empty() && !isPrintableAscii(text.front()));
  TextRewriter rewriter(aligned);
  std::vector<Change> changes;
  for (ByteRange segment = isOneSegment ? ByteRange{0, text.size()} : findSegment(text, 0);
       segment.size() > 0; segment = findSegment(text, segment.end)) {
    changes.clear();
    if (!transform(aligned.view(segment), changes))
      continue;
    rewriter.erase(segment);
    size_t next = segment.begin;
    for (auto [code, consumed] : changes) {
      rewriter.insert(code, aligned.origins[consumed > 0 || next == 0 ? next : next - 1]);
      for (; consumed > 0; --consumed)
        next = skipCodePoint(text, next);
    }
  }
  rewriter.commit();
}

} // namespace kiln
