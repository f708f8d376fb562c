// Shares a window's room between question and context.
#include "runtime/tasks/Windows.h"

#include "runtime/base/Error.h"

#include <algorithm>

namespace kiln {

Windows cutIntoWindows(const Tokenizer &tokenizer, std::string_view questionText,
                       std::string_view contextText, uint32_t maxLength, uint32_t stride) {
  std::vector<Token> question = tokenizer.tokenize(questionText);
  std::vector<Token> context = tokenizer.tokenize(contextText);
  size_t space = maxLength - tokenizer.pairOverhead();

  Windows windows;
  if (question.size() + context.size() > space && question.size() + stride >= space) {
    size_t kept = std::min(question.size(), space - std::min(context.size(), space - space / 2));
    windows.droppedQuestionTokens = question.size() - kept;
    question.resize(kept);
  }
  size_t room = space - question.size();
  size_t step = room - (stride < room ? stride : room / 2);
  if (context.size() > room + (maxWindows - 1) * step)
    throw badInput("the context has {} tokens, which need more than the limit of {} windows; split "
                   "it, or lower --doc_stride",
                   context.size(), maxWindows);

  for (size_t first = 0;; first += step) {
    auto part = std::span(context).subspan(first, std::min(room, context.size() - first));
    windows.list.push_back({tokenizer.encode(question, part), static_cast<uint32_t>(part.size())});
    if (first + room >= context.size())
      return windows;
  }
}

Sequence sequenceOf(const Encoding &encoding) {
  Sequence sequence{.types = encoding.types};
  for (const Token &token : encoding.tokens)
    sequence.ids.push_back(token.id);
  return sequence;
}

} // namespace kiln
