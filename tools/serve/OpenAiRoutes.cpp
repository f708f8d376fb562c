// OpenAI's /v1/embeddings and /v1/models.
#include "runtime/base/Base64.h"
#include "runtime/io/data/Row.h"
#include "runtime/tasks/Scores.h"
#include "tools/serve/Routes.h"

namespace kiln {

Call planOpenAiEmbeddings(RouteRequest &request) {
  FieldReader reader = request.readFields();
  reader.require("input");
  Json settings = {{"normalize", true}, {"truncate", request.options.autoTruncate}};
  reader.copy<uint32_t>("dimensions", settings);
  std::string format = "float", user;
  reader.readChoice("encoding_format", format, {"float", "base64"});
  // It identifies the caller to OpenAI, and changes no answer.
  reader.read("user", user);
  reader.rejectUnknownKeys("/v1/embeddings");
  ServedModel &model = request.choose(embedderNeed);
  Call call = embedInputs(request, model, std::move(request.body["input"]), "input", settings);
  call.render = [&model, inBase64 = format == "base64"](std::span<const RowReply> replies) {
    auto item = [&](size_t index) {
      std::span<const float> vector = replies[index].output;
      return fmt::format(R"({{"object": "embedding", "index": {}, "embedding": {}{}}})", index,
                         inBase64 ? '"' + encodeBase64(std::as_bytes(vector)) + '"'
                                  : floatsJson(vector),
                         truncationMark(replies[index].isTruncated));
    };
    return listJson(
        replies.size(), item, R"({"object": "list", "data": )",
        fmt::format(R"(, "model": {0}, "usage": {{"prompt_tokens": {1}, "total_tokens": {1}}}}})",
                    quoteJson(model.name), countTokens(replies)));
  };
  return call;
}

/// An artifact records no time, so that compiling is reproducible.
static std::string modelJson(const ServedModel &model) {
  return fmt::format(R"({{"id": {}, "object": "model", "created": 0, "owned_by": "kiln"}})",
                     quoteJson(model.name));
}

Call planOpenAiModels(RouteRequest &request) {
  return {.render = [&models = request.models.all()](auto) {
    return listJson(
        models.size(), [&](size_t i) { return modelJson(*models[i]); },
        R"({"object": "list", "data": )", "}");
  }};
}

Call planOpenAiModel(RouteRequest &request) {
  const ServedModel *model = request.models.find(*request.modelName);
  if (!model)
    throw request.models.unknown(*request.modelName);
  return {.render = [model](auto) { return modelJson(*model); }};
}

} // namespace kiln
