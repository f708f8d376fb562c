// The table of routes, the forms of their errors, and what several of them share.
#include "tools/serve/Routes.h"

#include "runtime/io/data/Row.h"
#include "runtime/tasks/Scores.h"

namespace kiln {

static Call planOpenApi(RouteRequest &) {
  constexpr std::string_view document =
#include "OpenApi.inc"
      ;
  return {.render = [document](auto) { return std::string(document); }};
}

std::span<const Route> allRoutes() {
  using enum Dialect;
  using enum RequestHead::Method;
  static constexpr Route routes[] = {
      {Post, "/predict", Kiln, planPredict},
      {Get, "/health", Kiln, nullptr, /*needsKey=*/false},
      {Get, "/ping", Kiln, nullptr, /*needsKey=*/false},
      {Get, "/", Kiln, nullptr, /*needsKey=*/false},
      {Get, "/metrics", Kiln},
      {Get, "/openapi.json", Kiln, planOpenApi},
      {Post, "/", Tei, planTeiDefault},
      {Post, "/embed", Tei, planEmbed},
      {Post, "/embed_all", Tei, planEmbedAll},
      {Post, "/embed_sparse", Tei, planEmbedSparse},
      {Post, "/similarity", Tei, planSimilarity},
      {Post, "/rerank", Tei, planTeiRerank},
      {Post, "/tokenize", Tei, planTokenize},
      {Post, "/decode", Tei, planDecode},
      {Get, "/info", Tei, planInfo},
      {Post, "/v1/embeddings", OpenAi, planOpenAiEmbeddings},
      {Post, "/embeddings", OpenAi, planOpenAiEmbeddings},
      {Get, "/v1/models", OpenAi, planOpenAiModels},
      {Get, "/v1/models/{model}", OpenAi, planOpenAiModel},
      {Post, "/v1/rerank", Cohere, planCohereRerankV1},
      {Post, "/v2/rerank", Cohere, planCohereRerankV2},
  };
  return routes;
}

static HttpStatus statusOf(Dialect dialect, const std::exception &error) {
  if (const auto *refusal = dynamic_cast<const Refusal *>(&error))
    return refusal->status;
  const auto *known = dynamic_cast<const Error *>(&error);
  if (known && known->status() == ExitStatus::BadInput)
    return dialect == Dialect::Tei ? HttpStatus::Unprocessable : HttpStatus::BadRequest;
  warn(fmt::format("a request failed: {}", error.what()));
  return dialect == Dialect::Tei ? HttpStatus::FailedDependency : HttpStatus::InternalError;
}

namespace {
/// TEI gives it a type of its own.
struct EmptyInput : Refusal {
  explicit EmptyInput(std::string_view field)
      : Refusal(HttpStatus::BadRequest, fmt::format("`{}` cannot be empty", field)) {}
};
} // namespace

static const char *teiErrorType(HttpStatus status) {
  switch (status) {
  case HttpStatus::FailedDependency:
  case HttpStatus::InternalError:
    return "Backend";
  case HttpStatus::TooManyRequests:
    return "Overloaded";
  case HttpStatus::Unavailable:
    return "Unhealthy";
  default:
    return "Validation";
  }
}

/// OpenAI's `type`, and its `code` as JSON.
static std::pair<const char *, const char *> openAiErrorKind(HttpStatus status) {
  switch (status) {
  case HttpStatus::Unauthorized:
    return {"invalid_request_error", R"("invalid_api_key")"};
  case HttpStatus::NotFound:
    return {"invalid_request_error", R"("model_not_found")"};
  case HttpStatus::TooManyRequests:
    return {"requests", R"("rate_limit_exceeded")"};
  case HttpStatus::InternalError:
  case HttpStatus::Unavailable:
    return {"server_error", "null"};
  default:
    return {"invalid_request_error", "null"};
  }
}

ServerResponse errorResponse(Dialect dialect, const std::exception &error) {
  ServerResponse response{statusOf(dialect, error)};
  std::string message = quoteJson(error.what());
  const char *type =
      dynamic_cast<const EmptyInput *>(&error) ? "Empty" : teiErrorType(response.status);
  if (dialect == Dialect::OpenAi) {
    // OpenAI's clients read the object `error`, and TEI's schema asks for the other members.
    auto [openAiType, code] = openAiErrorKind(response.status);
    response.body =
        fmt::format(R"({{"error": {{"message": {0}, "type": "{1}", "param": null, )"
                    R"("code": {2}}}, "message": {0}, "code": {3}, "error_type": "{4}"}})",
                    message, openAiType, code, static_cast<int>(response.status), type);
  } else if (dialect == Dialect::Cohere) {
    response.body = fmt::format(R"({{"message": {0}, "detail": {0}}})", message);
  } else {
    response.body = fmt::format(R"({{"error": {}, "error_type": "{}"}})", message, type);
  }
  if (response.status == HttpStatus::TooManyRequests)
    response.headers.emplace_back("Retry-After", "1");
  if (response.status == HttpStatus::Unauthorized)
    response.headers.emplace_back("WWW-Authenticate", "Bearer");
  return response;
}

FieldReader RouteRequest::readFields() {
  FieldReader reader(body, "field");
  std::optional<std::string> named;
  reader.read("model", named);
  if (named && modelName && &models.named(*named) != &models.named(*modelName))
    throw badInput("the URL and the body name different models");
  if (named && !named->empty())
    modelName = named;
  return reader;
}

void RouteRequest::checkRowCount(size_t count, const char *field) const {
  if (count == 0)
    throw EmptyInput(field);
  if (count > options.maxQueue)
    throw Refusal(HttpStatus::ContentTooLarge,
                  fmt::format("the request has {} rows, and the limit is {} (--max_queue)", count,
                              options.maxQueue));
}

static Json &addRow(Call &call, const Json &settings) {
  return call.request.rows.emplace_back(InputRow{call.request.rows.size() + 1, settings}).fields;
}

Call embedInputs(const RouteRequest &request, ServedModel &model, Json input, const char *field,
                 const Json &settings) {
  if (!input.is_array() || (!input.empty() && input.front().is_number()))
    input = Json::array({std::move(input)});
  request.checkRowCount(input.size(), field);
  Call call{&model, {.wantsOutputs = true}, field};
  for (Json &item : input) {
    if (!item.is_string() && !item.is_array())
      throw badInput(
          "`{}` must be a text, a list of token ids, or a list of those, but it holds {}", field,
          item.type_name());
    if (item.is_string() ? item.get_ref<const std::string &>().empty() : item.empty())
      throw EmptyInput(fmt::format("{}[{}]", field, call.request.rows.size()));
    const char *key = item.is_string() ? "text" : "input_ids";
    addRow(call, settings)[key] = std::move(item);
  }
  return call;
}

Call pairWithQuery(const RouteRequest &request, ServedModel &model, const std::string &query,
                   std::span<const std::string> texts, const char *field, const Json &settings) {
  request.checkRowCount(texts.size(), field);
  if (uint64_t limit = 4 * request.options.maxBodySize; query.size() * texts.size() > limit)
    throw Refusal(HttpStatus::ContentTooLarge,
                  fmt::format("the query takes {} bytes once it is paired with each text, and the "
                              "limit is {}, four times --max_body_size",
                              query.size() * texts.size(), limit));
  Call call{&model, {.wantsOutputs = true}, field};
  for (const std::string &text : texts)
    addRow(call, settings).update({{"text", query}, {"text_pair", text}, {"is_pair", true}});
  return call;
}

std::vector<size_t> rankReplies(std::span<const RowReply> replies) {
  std::vector<float> logits;
  for (const RowReply &reply : replies)
    logits.push_back(reply.output.front());
  return rankScores(logits, logits.size());
}

uint64_t countTokens(std::span<const RowReply> replies) {
  uint64_t tokens = 0;
  for (const RowReply &reply : replies)
    tokens += reply.tokens;
  return tokens;
}

std::string listJson(size_t count, const std::function<std::string(size_t)> &format,
                     std::string_view before, std::string_view after) {
  std::string text = fmt::format("{}[", before);
  for (size_t i = 0; i < count; ++i)
    text.append(i > 0 ? ", " : "").append(format(i));
  text.append("]").append(after);
  return text;
}

} // namespace kiln
