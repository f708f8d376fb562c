// Divides a window between the question and the context, and finds an answer in it by offsets.
#include "runtime/tasks/qa/Windows.h"

#include "runtime/base/Error.h"
#include "runtime/io/tokenizer/Utf8.h"

#include <algorithm>

namespace kiln {
namespace {

/// Token counts: the kept part of the question, the context in a window, and the distance between
/// the starts of windows.
struct WindowPlan {
  size_t question, room, step;
};

WindowPlan planWindows(size_t question, size_t context, size_t space, size_t stride) {
  if (question + context > space && question + stride >= space)
    question = std::min(question, space - std::min(context, space - space / 2));
  size_t room = space - question, step = room - (stride < room ? stride : room / 2);
  if (context > room + (maxWindows - 1) * step)
    throw badInput("the context needs more than the limit of {} windows; split it, or lower "
                   "--doc_stride",
                   maxWindows);
  return {question, room, step};
}

/// Throws if the context needs too many windows. It counts the tokens in pieces that fit the cache,
/// and keeps none of them.
void checkWindowCount(const Tokenizer &tokenizer, std::string_view question,
                      std::string_view context, size_t space, size_t stride) {
  constexpr size_t pieceBytes = 1 << 15;
  size_t questionTokens = tokenizer.tokenize(question).size(), contextTokens = 0;
  while (!context.empty()) {
    size_t end = std::min(pieceBytes, context.size());
    while (end < context.size() && isContinuationByte(context[end]))
      ++end;
    contextTokens += tokenizer.tokenize(context.substr(0, end)).size();
    planWindows(questionTokens, contextTokens, space, stride);
    context.remove_prefix(end);
  }
}

} // namespace

ContextTokens tokenizeContext(const Tokenizer &tokenizer, std::string_view questionText,
                              std::string_view contextText, uint32_t maxLength, uint32_t stride) {
  constexpr size_t hugeContextBytes = 1 << 20;
  if (contextText.size() > hugeContextBytes)
    checkWindowCount(tokenizer, questionText, contextText,
                     maxLength - tokenizer.numSpecialTokensPair(), stride);
  return std::make_shared<std::vector<Token>>(tokenizer.tokenize(contextText));
}

Windows::Windows(const Tokenizer &tokenizer, std::string_view questionText, ContextTokens tokens,
                 uint32_t maxLength, uint32_t stride)
    : tokenizer(&tokenizer), context(std::move(tokens)) {
  std::vector<Token> question = tokenizer.tokenize(questionText);
  WindowPlan plan = planWindows(question.size(), context->size(),
                                maxLength - tokenizer.numSpecialTokensPair(), stride);
  std::span<const Token> kept = tokenizer.truncate(question, plan.question);
  questionTokens.assign(kept.begin(), kept.end());
  room = plan.room;
  step = plan.step;
  dropped = question.size() - plan.question;
}

size_t Windows::size() const {
  return context->size() <= room ? 1 : 1 + (context->size() - room + step - 1) / step;
}

Window Windows::operator[](size_t index) const {
  size_t left = context->size() - index * step;
  std::span<const Token> rest = tokenizer->truncationSide() == Side::Right
                                    ? std::span(*context).last(left)
                                    : std::span(*context).first(left);
  std::span<const Token> part = tokenizer->truncate(rest, room);
  bool startsWithQuestion = tokenizer->paddingSide() == Side::Right;
  Encoding encoding = startsWithQuestion ? tokenizer->encode(questionTokens, part)
                                         : tokenizer->encode(part, questionTokens);
  encoding.isTruncated = dropped > 0;
  uint32_t start = startsWithQuestion ? encoding.secondStart : encoding.firstStart;
  return {std::move(encoding), start, static_cast<uint32_t>(part.size())};
}

std::vector<int32_t> locateAnswer(const Window &window, std::span<const GoldAnswer> answers) {
  if (answers.empty() || window.contextTokens == 0)
    return {0, 0};
  uint64_t begin = answers.front().start.value_or(0);
  uint64_t end = begin + countCodePoints(answers.front().text);
  const std::vector<Token> &tokens = window.encoding.tokens;
  auto first = static_cast<int32_t>(window.contextStart);
  auto last = first + static_cast<int32_t>(window.contextTokens) - 1;
  if (tokens[first].begin > begin || tokens[last].end < end)
    return {0, 0};

  int32_t start = first, stop = last;
  while (start < last && tokens[start + 1].begin <= begin)
    ++start;
  while (stop > first && tokens[stop - 1].end >= end)
    --stop;
  return {start, stop};
}

void AnswerWindows::add(Windows windows, std::vector<GoldAnswer> answers) {
  firstWindows.push_back(size() + windows.size());
  questions.emplace_back(std::move(windows), std::move(answers));
}

Example AnswerWindows::example(size_t index, uint64_t, uint64_t) const {
  size_t owner = std::ranges::upper_bound(firstWindows, index) - firstWindows.begin() - 1;
  const auto &[windows, answers] = questions[owner];
  Window window = windows[index - firstWindows[owner]];
  return {sequenceOf(window.encoding), locateAnswer(window, answers)};
}

} // namespace kiln
