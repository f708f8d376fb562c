// Divides the length limit between two texts, and counts the texts that are truncated.
#include "runtime/tasks/TextEncoder.h"

#include "runtime/base/Error.h"
#include "runtime/base/Json.h"
#include "runtime/io/data/Row.h"
#include "runtime/tasks/TaskModel.h"

namespace kiln {

Sequence sequenceOf(const Encoding &encoding) {
  Sequence sequence{.types = encoding.types};
  for (const Token &token : encoding.tokens)
    sequence.ids.push_back(token.id);
  return sequence;
}

std::string_view pairOf(const Json &row) {
  auto pair = row.find("text_pair");
  return pair == row.end() || pair->is_null() ? std::string_view() : textOf(row, "text_pair");
}

TextEncoder::TextEncoder(const TaskModel &model) : model(model) {
  uint32_t overhead = model.tokenizer().numSpecialTokensSingle();
  if (model.maxSeqLength() <= overhead)
    throw badInput("--max_seq_length {} leaves no room for a text; give at least {}",
                   model.maxSeqLength(), overhead + 1);
}

void TextEncoder::count(bool isTruncated) {
  ++texts;
  truncated += isTruncated;
}

Encoding TextEncoder::fit(std::span<const Token> tokens) {
  size_t room = model.maxSeqLength() - model.tokenizer().numSpecialTokensSingle();
  count(tokens.size() > room);
  return model.tokenizer().encode(model.tokenizer().truncate(tokens, room));
}

Encoding TextEncoder::fitPair(std::span<const Token> first, std::span<const Token> second) {
  uint32_t overhead = model.tokenizer().numSpecialTokensPair();
  if (model.maxSeqLength() < overhead + 2)
    throw badInput("--max_seq_length {} leaves no room for a pair; give at least {}",
                   model.maxSeqLength(), overhead + 2);
  size_t room = model.maxSeqLength() - overhead;
  count(first.size() + second.size() > room);
  // The shorter text keeps up to half of the room, and the longer gets the rest.
  auto &shorter = first.size() <= second.size() ? first : second;
  auto &longer = first.size() <= second.size() ? second : first;
  shorter = model.tokenizer().truncate(shorter, room / 2);
  longer = model.tokenizer().truncate(longer, room - shorter.size());
  return model.tokenizer().encode(first, second);
}

Sequence TextEncoder::check(const Encoding &encoding) const {
  Sequence sequence = sequenceOf(encoding);
  model.feed().check(sequence);
  return sequence;
}

Sequence TextEncoder::encode(std::string_view text, std::string_view pair) {
  std::vector<Token> tokens = model.tokenizer().tokenize(text);
  return check(pair.empty() ? fit(tokens) : fitPair(tokens, model.tokenizer().tokenize(pair)));
}

std::vector<Sequence> TextEncoder::encodeWithEach(std::string_view text,
                                                  std::span<const std::string> others) {
  const Tokenizer &tokenizer = model.tokenizer();
  std::vector<Token> first = tokenizer.tokenize(text);
  std::vector<Sequence> sequences;
  bool isTruncated = false;
  for (const std::string &other : others) {
    std::vector<Token> second = tokenizer.tokenize(other);
    size_t taken = second.size() + tokenizer.numSpecialTokensPair();
    if (taken >= model.maxSeqLength())
      throw badInput("'{:.80}' leaves no room for the text within the limit of {} tokens", other,
                     model.maxSeqLength());
    size_t room = model.maxSeqLength() - taken;
    isTruncated |= first.size() > room;
    sequences.push_back(check(tokenizer.encode(tokenizer.truncate(first, room), second)));
  }
  count(isTruncated);
  return sequences;
}

void TextEncoder::reportTruncation(std::string_view source) {
  if (truncated > 0)
    warn(fmt::format("{}: {} of {} texts {} truncated to the limit of {} tokens", source, truncated,
                     texts, truncated == 1 ? "was" : "were", model.maxSeqLength()));
  texts = truncated = 0;
}

} // namespace kiln
