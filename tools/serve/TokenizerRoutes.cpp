// TEI's /tokenize and /decode. They use only a model's tokenizer, so they do not wait for the
// model.
#include "runtime/io/data/Row.h"
#include "runtime/io/tokenizer/Tokenizer.h"
#include "runtime/tasks/TaskModel.h"
#include "runtime/tasks/TextEncoder.h"
#include "tools/serve/Routes.h"

namespace kiln {

static const TaskModel &chooseTextModel(const RouteRequest &request) {
  const ServedModel &model = request.choose({});
  if (modalityOf(model.shared.inputKind()))
    throw Refusal(HttpStatus::FailedDependency,
                  fmt::format("'{}' takes no text, so it has no tokenizer", model.name));
  return model.shared.taskModel();
}

/// TEI gives offsets in bytes, and a token's own text from the input.
static std::string tokensJson(const Tokenizer &tokenizer, std::string_view text, bool addsSpecial) {
  std::vector<Token> tokens = tokenizer.encode(tokenizer.tokenize(text)).tokens;
  if (!addsSpecial)
    std::erase_if(tokens, [](const Token &token) { return token.word < 0; });
  std::vector<uint32_t> byteOffsets;
  for (uint32_t i = 0; i <= text.size(); ++i)
    if (i == text.size() || (text[i] & 0xC0) != 0x80)
      byteOffsets.push_back(i);
  return listJson(tokens.size(), [&](size_t i) {
    const Token &token = tokens[i];
    if (token.word < 0)
      return fmt::format(
          R"({{"id": {}, "text": {}, "special": true, "start": null, "stop": null}})", token.id,
          quoteJson(tokenizer.idToToken(token.id)));
    uint32_t start = byteOffsets.at(token.begin), stop = byteOffsets.at(token.end);
    return fmt::format(R"({{"id": {}, "text": {}, "special": false, "start": {}, "stop": {}}})",
                       token.id, quoteJson(text.substr(start, stop - start)), start, stop);
  });
}

Call planTokenize(RouteRequest &request) {
  FieldReader reader = request.readFields();
  std::vector<std::string> texts = reader.require("inputs").is_string()
                                       ? std::vector{request.body["inputs"].get<std::string>()}
                                       : reader.require<std::vector<std::string>>("inputs");
  bool addsSpecial = true;
  reader.read("add_special_tokens", addsSpecial);
  Json row = Json::object();
  reader.copy<std::string>("prompt_name", row);
  reader.rejectUnknownKeys("/tokenize");
  request.checkRowCount(texts.size(), "inputs");
  const TaskModel &model = chooseTextModel(request);
  std::string prompt =
      promptOfRow(row, model, choosePrompt(model, request.choose({}).shared.options()));
  uint64_t bytes = 0;
  for (std::string &text : texts) {
    request.checkRowCount(text.empty() ? 0 : 1, "inputs");
    bytes += text.insert(0, prompt).size();
  }
  // Each byte may be a token, with an object of its own in the response.
  constexpr uint64_t bytesPerToken = 200;
  return {.renderBytes = bytes * bytesPerToken,
          .render = [&model, texts = std::move(texts), addsSpecial](auto) {
            return listJson(texts.size(), [&](size_t i) {
              return tokensJson(model.tokenizer(), texts[i], addsSpecial);
            });
          }};
}

Call planDecode(RouteRequest &request) {
  FieldReader reader = request.readFields();
  const Json &given = reader.require("ids");
  bool skipsSpecial = true;
  reader.read("skip_special_tokens", skipsSpecial);
  reader.rejectUnknownKeys("/decode");
  bool isBatch = given.is_array() && (given.empty() || given.front().is_array());
  request.checkRowCount(isBatch ? given.size() : 1, "ids");
  const TaskModel &model = chooseTextModel(request);
  std::vector<std::vector<int32_t>> lists;
  uint64_t tokens = 0;
  for (size_t i = 0; i < (isBatch ? given.size() : 1); ++i) {
    tokens +=
        lists.emplace_back(readTokenIds(isBatch ? given[i] : given, model.tokenizer())).size();
    request.checkRowCount(lists.back().empty() ? 0 : 1, "ids");
  }
  constexpr uint64_t bytesPerToken = 100;
  return {.renderBytes = tokens * bytesPerToken,
          .render = [&model, lists = std::move(lists), skipsSpecial](auto) {
            return listJson(lists.size(), [&](size_t i) {
              return quoteJson(model.tokenizer().decode(lists[i], skipsSpecial));
            });
          }};
}

} // namespace kiln
