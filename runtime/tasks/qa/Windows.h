// Splits a context into overlapping windows that each include the question, and labels them for
// training.
#pragma once

#include "runtime/engine/Examples.h"
#include "runtime/io/data/Questions.h"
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

/// The indices of the answer's first and last token. If there is no answer, or the window does not
/// contain all of it, both point to the window's first token.
std::vector<int32_t> locateAnswer(const Window &window, std::span<const GoldAnswer> answers);

/// The training features of `run_qa.py`: every window of every question, with the answer's
/// position. Each context's tokens are stored once, and a window is built on demand.
class AnswerWindows final : public TrainingSet {
public:
  /// The answers' offsets must already have been checked against the context.
  void add(Windows windows, std::vector<GoldAnswer> answers);

  size_t size() const override { return firstWindows.back(); }
  Example example(size_t index, uint64_t epoch, uint64_t seed) const override;

private:
  std::vector<std::pair<Windows, std::vector<GoldAnswer>>> questions;
  /// The index of each question's first window, followed by the total number of windows.
  std::vector<size_t> firstWindows = {0};
};

} // namespace kiln
