// The server's routes. Each turns a request's body into rows for a model, and a function that
// formats their replies.
#pragma once

#include "runtime/api/FieldReader.h"
#include "tools/serve/HttpServer.h"
#include "tools/serve/Models.h"
#include "tools/serve/Serve.h"

namespace kiln {

/// Whose API a route follows, which decides the form and the status of its errors.
enum class Dialect { Kiln, Tei, OpenAi, Cohere };

struct RouteRequest {
  const ModelSet &models;
  const ServeOptions &options;
  /// A route may change it once it has seen the body.
  Dialect dialect;
  /// From the URL, until `readFields` finds one in the body.
  std::optional<std::string> modelName;
  std::string_view text;
  /// The parsed text, unless the route's dialect is Kiln's.
  Json body;

  /// Starts reading the body, and takes `model` from it.
  FieldReader readFields();
  ServedModel &choose(const ModelNeed &need) const { return models.choose(modelName, need); }
  /// Throws a Refusal for no rows, or more than the queue can hold. `field` is the list.
  void checkRowCount(size_t count, const char *field) const;
};

/// What a route wants done.
struct Call {
  /// Null if `render` needs no replies.
  ServedModel *model = nullptr;
  RowRequest request;
  /// The list that the rows came from. If it is set, a bad row fails the whole request.
  const char *field = nullptr;
  /// The memory that `render` needs, apart from what the replies account for.
  uint64_t renderBytes = 0;
  std::function<std::string(std::span<const RowReply>)> render;
};

struct Route {
  RequestHead::Method method;
  /// One that ends in "{model}" matches any path with that start.
  std::string_view path;
  Dialect dialect;
  /// Null for a route that reports on the server itself.
  Call (*plan)(RouteRequest &) = nullptr;
  bool needsKey = true;
};

std::span<const Route> allRoutes();

/// The response to an exception, in the dialect's form. Any but a Refusal or a BadInput is logged.
ServerResponse errorResponse(Dialect dialect, const std::exception &error);

/// `input` is a text, a list of token ids, or a list of either. Each row also gets `settings`.
Call embedInputs(const RouteRequest &request, ServedModel &model, Json input, const char *field,
                 const Json &settings);

/// A row for each text, paired with the query.
Call pairWithQuery(const RouteRequest &request, ServedModel &model, const std::string &query,
                   std::span<const std::string> texts, const char *field, const Json &settings);

/// The indices of a reranker's replies, best first.
std::vector<size_t> rankReplies(std::span<const RowReply> replies);

uint64_t countTokens(std::span<const RowReply> replies);

/// The member to append to the JSON object of a reply, if its text was cut.
inline const char *truncationMark(bool isTruncated) {
  return isTruncated ? R"(, "truncated": true)" : "";
}

/// Joins `format(i)` for each index below `count`, and puts the list between `before` and `after`.
std::string listJson(size_t count, const std::function<std::string(size_t)> &format,
                     std::string_view before = "", std::string_view after = "");

inline const ModelNeed embedderNeed{"an embedding model with pooling", {ModelKind::Embedder}};
inline const ModelNeed rerankerNeed{"a reranker, which is a classifier with one output",
                                    {ModelKind::Reranker}};

// TeiRoutes.cpp
Call planTeiDefault(RouteRequest &);
Call planEmbed(RouteRequest &);
Call planEmbedAll(RouteRequest &);
Call planEmbedSparse(RouteRequest &);
Call planSimilarity(RouteRequest &);
Call planTeiPredict(RouteRequest &);
Call planTeiRerank(RouteRequest &);
Call planInfo(RouteRequest &);
// TokenizerRoutes.cpp
Call planTokenize(RouteRequest &);
Call planDecode(RouteRequest &);
// OpenAiRoutes.cpp
Call planOpenAiEmbeddings(RouteRequest &);
Call planOpenAiModels(RouteRequest &);
Call planOpenAiModel(RouteRequest &);
// CohereRoutes.cpp
Call planCohereRerankV1(RouteRequest &);
Call planCohereRerankV2(RouteRequest &);
// RowsRoute.cpp
Call planPredict(RouteRequest &);

} // namespace kiln
