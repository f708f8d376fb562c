// Cuts a context into overlapping windows, each with the whole question beside it.
#pragma once

#include "runtime/tasks/Sequence.h"
#include "runtime/text/Tokenizer.h"

namespace kiln {

/// About four million tokens at the default settings.
constexpr size_t maxWindows = 16384;

struct Window {
  /// The offsets of the context's tokens refer to the context.
  Encoding encoding;
  uint32_t contextStart, contextTokens;

  bool isContext(uint32_t token) const {
    return token >= contextStart && token < contextStart + contextTokens;
  }
};

struct Windows {
  /// At least one.
  std::vector<Window> list;
  uint32_t droppedQuestionTokens = 0;
};

/// The windows of `tokenizers` with truncation="only_second" and this stride. Where it would fail
/// for want of room, the question keeps at most half a window, and if that is not enough, windows
/// overlap by half. `maxLength` must exceed the template's tokens.
///
/// A tokenizer that truncates on the left starts at the context's end. One that pads on the left
/// has the context before the question, as in `run_qa.py`.
Windows cutIntoWindows(const Tokenizer &tokenizer, std::string_view question,
                       std::string_view context, uint32_t maxLength, uint32_t stride);

Sequence sequenceOf(const Encoding &encoding);

} // namespace kiln
