// Divides the length limit between two texts, and counts the texts that are truncated.
#include "runtime/tasks/TextEncoder.h"

#include "runtime/base/Error.h"
#include "runtime/base/Json.h"
#include "runtime/io/data/Cells.h"
#include "runtime/io/data/Row.h"
#include "runtime/tasks/TaskModel.h"

#include <utility>

namespace kiln {

Sequence sequenceOf(const Encoding &encoding) {
  Sequence sequence{.types = encoding.types, .isTruncated = encoding.isTruncated};
  for (const Token &token : encoding.tokens)
    sequence.ids.push_back(token.id);
  return sequence;
}

std::string_view pairOf(const Json &row) {
  auto pair = row.find("text_pair");
  return pair == row.end() || pair->is_null() ? std::string_view() : textOf(row, "text_pair");
}

std::string promptOfRow(const Json &row, const TaskModel &model, const std::string &otherwise) {
  return hasField(row, "prompt_name") ? model.promptNamed(textOf(row, "prompt_name")) : otherwise;
}

std::string promptNameOfRow(const Json &row, const RunOptions &options) {
  return hasField(row, "prompt_name") ? textOf(row, "prompt_name")
                                      : options.promptName.value_or("");
}

uint32_t lengthOfRow(const Json &row, const TaskModel &model, const RunOptions &options) {
  return promptNameOfRow(row, options) == "query" ? model.queryLength() : model.documentLength();
}

std::vector<int32_t> readTokenIds(const Json &ids, const Tokenizer &tokenizer) {
  for (const Json &id : ids)
    if (!id.is_number_unsigned() || id >= tokenizer.vocabularySize())
      throw badInput(
          "{:.40} is not a token id of this model, whose ids are 0 to {}; send the text, "
          "since ids from another tokenizer mean other words",
          id.dump(), tokenizer.vocabularySize() - 1);
  if (!ids.is_array())
    throw badInput("token ids must be a list, not {}", ids.type_name());
  return ids;
}

TextEncoder::TextEncoder(const TaskModel &model) : model(model) {
  uint32_t overhead = model.tokenizer().numSpecialTokensSingle();
  if (model.maxSeqLength() <= overhead)
    throw badInput("--max_seq_length {} leaves no room for a text; give at least {}",
                   model.maxSeqLength(), overhead + 1);
}

bool TextEncoder::count(bool isTruncated, uint32_t limit) {
  std::scoped_lock lock(tallyMutex);
  ++tally.texts;
  if (isTruncated) {
    ++tally.truncated;
    tally.leastLimit = std::min(tally.leastLimit, limit);
    tally.greatestLimit = std::max(tally.greatestLimit, limit);
  }
  return isTruncated;
}

TextEncoder::Limit TextEncoder::defaultLimit() const {
  return {model.maxSeqLength(), model.tokenizer().truncationSide()};
}

TextEncoder::Limit TextEncoder::limitOf(const Json &row, std::optional<uint32_t> length) const {
  Limit limit = defaultLimit();
  limit.length = countOf(row, "max_length").value_or(length.value_or(limit.length));
  uint32_t least = model.tokenizer().numSpecialTokensSingle() + 1;
  if (uint32_t most = model.description().max_seq_length;
      limit.length < least || limit.length > most)
    throw badInput("`max_length` is {}, but the artifact takes {} to {} tokens", limit.length,
                   least, most);
  limit.pairLength = countOf(row, "max_pair_length").value_or(limit.pairLength);
  if (!hasField(row, "truncation_direction"))
    return limit;
  const std::string &direction = textOf(row, "truncation_direction");
  if (!sameName(direction, "left") && !sameName(direction, "right"))
    throw badInput("`truncation_direction` must be left or right, not '{:.80}'", direction);
  limit.side = sameName(direction, "left") ? Side::Left : Side::Right;
  return limit;
}

std::vector<Token> TextEncoder::tokenize(std::string_view text, const Limit &limit) const {
  return limit.side == Side::Right ? model.tokenizer().tokenizeStart(text, limit.length)
                                   : model.tokenizer().tokenize(text);
}

Encoding TextEncoder::fit(std::span<const Token> tokens) { return fit(tokens, defaultLimit()); }

Encoding TextEncoder::fit(std::span<const Token> tokens, const Limit &limit) {
  size_t room = limit.length - model.tokenizer().numSpecialTokensSingle();
  Encoding encoding = model.tokenizer().encode(limit.keep(tokens, room));
  encoding.isTruncated = count(tokens.size() > room, limit.length);
  return encoding;
}

Encoding TextEncoder::fitPair(std::string_view text, std::string_view pair, const Limit &limit) {
  const Tokenizer &tokenizer = model.tokenizer();
  uint32_t overhead = tokenizer.numSpecialTokensPair();
  if (limit.length < overhead + 2)
    throw badInput("--max_seq_length {} leaves no room for a pair; give at least {}", limit.length,
                   overhead + 2);
  size_t room = limit.length - overhead;
  std::array tokens{tokenize(text, limit), tokenize(pair, limit)};
  // If both exceed the limit, only all their tokens show which is the longer.
  if (std::min(tokens[0].size(), tokens[1].size()) > limit.length)
    tokens = {tokenizer.tokenize(text), tokenizer.tokenize(pair)};
  std::span<const Token> first = tokens[0], second = limit.keep<Token>(tokens[1], limit.pairLength);
  // The shorter text keeps up to half of the room, and the longer gets the rest.
  auto &shorter = first.size() <= second.size() ? first : second;
  auto &longer = first.size() <= second.size() ? second : first;
  shorter = limit.keep(shorter, room / 2);
  longer = limit.keep(longer, room - shorter.size());
  Encoding encoding = tokenizer.encode(first, second);
  encoding.isTruncated =
      count(first.size() + second.size() < tokens[0].size() + tokens[1].size(), limit.length);
  return encoding;
}

Sequence TextEncoder::fitIds(std::span<const int32_t> ids, const Limit &limit) {
  std::span<const int32_t> kept = limit.keep(ids, limit.length);
  Sequence sequence{.ids = {kept.begin(), kept.end()},
                    .isTruncated = count(kept.size() < ids.size(), limit.length)};
  model.feed().check(sequence);
  return sequence;
}

Sequence TextEncoder::check(const Encoding &encoding) const {
  Sequence sequence = sequenceOf(encoding);
  model.feed().check(sequence);
  return sequence;
}

Sequence TextEncoder::encode(std::string_view text, std::string_view pair) {
  Limit limit = defaultLimit();
  return check(pair.empty() ? fit(tokenize(text, limit), limit) : fitPair(text, pair, limit));
}

Sequence TextEncoder::encodeRow(const Json &row, std::string_view prompt,
                                std::optional<uint32_t> length) {
  Limit limit = limitOf(row, length);
  std::string text(prompt);
  if (row.contains("text") || !hasField(row, "input_ids")) {
    text += textOf(row, "text");
  } else {
    rejectFields(row, {"text_pair"}, "token ids");
    std::vector<int32_t> ids = readTokenIds(row["input_ids"], model.tokenizer());
    if (prompt.empty())
      return fitIds(ids, limit);
    text += model.tokenizer().decode(ids, /*skipSpecial=*/true);
  }
  std::string_view pair = pairOf(row);
  bool isPair = !pair.empty() || switchOf(row, "is_pair").value_or(false);
  return check(isPair ? fitPair(text, pair, limit) : fit(tokenize(text, limit), limit));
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
    sequences.back().isTruncated = first.size() > room;
  }
  count(isTruncated, model.maxSeqLength());
  return sequences;
}

void TextEncoder::reportTruncation(std::string_view source) {
  std::scoped_lock lock(tallyMutex);
  auto [texts, truncated, least, greatest] = std::exchange(tally, {});
  if (truncated == 0 || source.empty())
    return;
  std::string limits = least == greatest ? fmt::format("the limit of {}", least)
                                         : fmt::format("limits of {} to {}", least, greatest);
  warn(fmt::format("{}: {} of {} texts {} truncated to {} tokens", source, truncated, texts,
                   truncated == 1 ? "was" : "were", limits));
}

} // namespace kiln
