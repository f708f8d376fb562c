// Reduces the post-processors of `tokenizers` to a list of trims and one pair of templates.
#include "runtime/io/tokenizer/PostProcessor.h"

#include "runtime/io/tokenizer/Vocabulary.h"

#include <algorithm>
#include <utility>

namespace kiln {

static int32_t readTokenId(const Json &id) {
  auto value = exactly<int32_t>(id);
  if (value < 0 || value > Vocabulary::maxId)
    throw Json::out_of_range::create(406, id.dump() + " is out of range", &id);
  return value;
}

PostProcessor::Template PostProcessor::readTemplate(const Step &step, std::string_view key,
                                                    bool isPair) {
  constexpr size_t maxItems = 4096;
  Template items;
  try {
    for (const Json &piece : step.at(key)) {
      bool isText = piece.contains("Sequence");
      ConfigObject fields(piece.at(isText ? "Sequence" : "SpecialToken"), step.source(),
                          "tokenizers.template_piece");
      auto name = fields.get<std::string>("id", "");
      int32_t type = readTokenId(fields.at("type_id"));
      if (isText) {
        items.push_back({name == "A" ? Item::FirstText : Item::SecondText, type});
        continue;
      }
      ConfigObject token(step.at("special_tokens").at(name), step.source(),
                         "tokenizers.template_token");
      for (const Json &id : token.at("ids"))
        items.push_back({Item::Special, type, readTokenId(id)});
      if (items.size() > maxItems)
        throw step.invalidValue(key, fmt::format("at most the limit of {} tokens", maxItems));
    }
  } catch (const Json::exception &) {
    throw step.invalidValue(key, "a list of texts and of tokens whose ids are in special_tokens");
  }
  if (std::ranges::count(items, Item::FirstText, &Item::kind) != 1 ||
      std::ranges::count(items, Item::SecondText, &Item::kind) != (isPair ? 1 : 0))
    throw step.invalidValue(key, "a template that holds each text once");
  return items;
}

/// `cls A sep B sep` for BERT, and `cls A sep sep B sep`, all of type 0, for RoBERTa.
void PostProcessor::readFixedTemplates(const Step &step) {
  auto idOf = [&](std::string_view key) {
    try {
      return readTokenId(step.at(key).at(1));
    } catch (const Json::exception &) {
      throw step.invalidValue(key, "a token and its id");
    }
  };
  using enum Item::Kind;
  int32_t separator = idOf("sep");
  pair = single = {{Special, 0, idOf("cls")}, {FirstText, 0}, {Special, 0, separator}};
  if (step.type() == "BertProcessing")
    pair.insert(pair.end(), {{SecondText, 1}, {Special, 1, separator}});
  else
    pair.insert(pair.end(), {{Special, 0, separator}, {SecondText, 0}, {Special, 0, separator}});
}

PostProcessor::PostProcessor(std::span<const Step> steps, bool hasTypes) {
  bool hasTemplate = false;
  std::array startsWithText{true, true};
  for (const Step &step : steps) {
    std::string type = step.type();
    if ((type == "ByteLevel" || type == "RobertaProcessing") && step.get("trim_offsets", true))
      trims.push_back({step.get("add_prefix_space", true), startsWithText});
    if (type == "ByteLevel")
      continue;
    if (std::exchange(hasTemplate, true))
      throw step.invalidValue("type", "at most one step that adds special tokens");
    if (type == "TemplateProcessing") {
      single = readTemplate(step, "single", false);
      pair = readTemplate(step, "pair", true);
    } else {
      readFixedTemplates(step);
      startsWithText = {false, type == "BertProcessing"};
    }
  }
  for (Template *items : {&single, &pair})
    for (Item &item : *items)
      item.type = hasTypes ? item.type : 0;
}

void PostProcessor::Trim::apply(std::span<Token> text, bool isSecond) const {
  for (Token &token : text) {
    bool isFirst = token.begin == 0 || (&token == text.data() && startsWithText[isSecond]);
    if (!keepsPrefixSpace || !isFirst || token.leadingSpaces != 1)
      token.begin = std::min(token.begin + token.leadingSpaces, token.end);
    if (token.end >= token.trailingSpaces)
      token.end = std::max(token.end - token.trailingSpaces, token.begin);
  }
}

Encoding PostProcessor::fill(const Template &items, std::span<const Token> first,
                             std::span<const Token> second) const {
  Encoding encoding;
  std::vector<Token> &tokens = encoding.tokens;
  tokens.reserve(items.size() + first.size() + second.size());
  encoding.types.reserve(tokens.capacity());
  for (const Item &item : items) {
    if (item.kind == Item::Special) {
      tokens.push_back({item.id});
    } else {
      bool isSecond = item.kind == Item::SecondText;
      std::span<const Token> text = isSecond ? second : first;
      (isSecond ? encoding.secondStart : encoding.firstStart) = tokens.size();
      tokens.insert(tokens.end(), text.begin(), text.end());
      for (const Trim &trim : trims)
        trim.apply(std::span(tokens).last(text.size()), isSecond);
    }
    encoding.types.resize(tokens.size(), item.type);
  }
  return encoding;
}

Encoding PostProcessor::encode(std::span<const Token> text) const { return fill(single, text, {}); }

Encoding PostProcessor::encode(std::span<const Token> first, std::span<const Token> second) const {
  return fill(pair, first, second);
}

} // namespace kiln
