// Parses the requests of /predict and /v1/embeddings, and formats their responses.
#include "tools/serve/RequestParsing.h"

#include "runtime/base/Base64.h"
#include "runtime/base/Error.h"
#include "runtime/io/data/Row.h"
#include "runtime/tasks/Scores.h"

namespace kiln {

ParsedRequest parsePredictRequest(RowRequest request) {
  bool isArray = request.isArray;
  return {std::move(request),
          [isArray](std::span<const RowReply> replies) { return joinReplies(replies, isArray); }};
}

static std::string renderEmbeddings(const std::string &modelName, bool inBase64,
                                    std::span<const RowReply> replies) {
  std::string data;
  size_t tokens = 0;
  for (size_t index = 0; index < replies.size(); ++index) {
    const RowReply &reply = replies[index];
    if (!reply.error.empty())
      throw badInput("input[{}]: {}", index, reply.error);
    tokens += reply.tokens;
    data += fmt::format(R"({}{{"object": "embedding", "index": {}, "embedding": {}}})",
                        index > 0 ? ", " : "", index,
                        inBase64 ? '"' + encodeBase64(std::as_bytes(std::span(reply.output))) + '"'
                                 : floatsJson(reply.output));
  }
  return fmt::format(R"({{"object": "list", "data": [{0}], "model": {1}, )"
                     R"("usage": {{"prompt_tokens": {2}, "total_tokens": {2}}}}})",
                     data, quoteJson(modelName), tokens);
}

ParsedRequest parseEmbeddingsRequest(Json body, const Json &model) {
  if (model.value("pooling", "none") == "none")
    throw badInput("embeddings need an artifact for feature-extraction with pooling; this one "
                   "answers at /predict");
  fieldOf(body, "input");
  for (const auto &[key, value] : body.items())
    if (!value.is_null() &&
        std::ranges::count(std::array{"input", "model", "dimensions", "encoding_format", "user"},
                           key) == 0)
      throw badInput("'{:.80}' is not a supported parameter of this route; remove it", key);
  if (const Json &size = body["dimensions"]; !size.is_null() && size != model["dimensions"])
    throw badInput("'dimensions' must be {}, the size of this model's vectors, or be left out",
                   model["dimensions"].dump());
  const Json &format = body["encoding_format"];
  if (!format.is_null() && format != "float" && format != "base64")
    throw badInput(R"('encoding_format' must be "float" or "base64")");

  Json inputs = body["input"].is_array() ? std::move(body["input"]) : Json::array({body["input"]});
  if (inputs.empty() || !std::ranges::all_of(inputs, &Json::is_string))
    throw badInput("'input' must be a string or a list of strings; token ids are not accepted, "
                   "since they may come from another tokenizer");
  RowRequest request{.wantsOutputs = true};
  for (Json &text : inputs)
    request.rows.push_back({request.rows.size() + 1, Json::object({{"text", std::move(text)}})});
  return {std::move(request), std::bind_front(renderEmbeddings, model["source"].get<std::string>(),
                                              format == "base64")};
}

} // namespace kiln
