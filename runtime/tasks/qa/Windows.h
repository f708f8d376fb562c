// Splits a context into overlapping windows that each include the question, and labels them for
// training.
#pragma once

#include "runtime/io/tokenizer/Tokenizer.h"
#include "runtime/tasks/TextEncoder.h"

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

/// A context's tokens, which all its questions share. `tokenizeContext` throws if the context would
/// need too many windows of `maxLength` tokens, before its tokens can exhaust memory.
using ContextTokens = std::shared_ptr<const std::vector<Token>>;
ContextTokens tokenizeContext(const Tokenizer &tokenizer, std::string_view question,
                              std::string_view context, uint32_t maxLength, uint32_t stride);

/// The windows that `tokenizers` produces with truncation="only_second" and this stride, each built
/// on demand. Where that library would fail for lack of room, the question is truncated to half a
/// window, and if that is not enough, windows overlap by half.
///
/// A tokenizer that truncates on the left starts at the context's end. One that pads on the left
/// puts the context before the question, as in `run_qa.py`.
class Windows {
public:
  /// `tokenizer` must outlive this, and `maxLength` must exceed its number of special tokens.
  Windows(const Tokenizer &tokenizer, std::string_view question, ContextTokens context,
          uint32_t maxLength, uint32_t stride);

  /// Always at least one.
  size_t size() const;
  Window operator[](size_t index) const;

  size_t droppedQuestionTokens() const { return dropped; }

private:
  const Tokenizer *tokenizer;
  std::vector<Token> questionTokens;
  ContextTokens context;
  /// `room` is the number of context tokens in a window, and `step` the distance between windows.
  size_t room, step, dropped;
};

} // namespace kiln
