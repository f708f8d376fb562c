// Cohere's /v1/rerank and /v2/rerank. A response also has the `model` and `usage` of Jina's.
#include "runtime/io/data/Row.h"
#include "runtime/tasks/Scores.h"
#include "tools/serve/Routes.h"

#include <random>

namespace kiln {

/// A document is a text, or an object that has its text in `field`.
static std::vector<std::string> textsOfDocuments(const Json &documents, const std::string &field) {
  std::vector<std::string> texts;
  for (const Json &document : documents) {
    const Json &text = document.contains(field) ? document[field] : document;
    if (!documents.is_array() || !text.is_string())
      throw badInput("`documents` must be a list of texts, or of objects with a text in '{:.80}'",
                     field);
    texts.push_back(text);
  }
  return texts;
}

static std::string rankingJson(const ServedModel &model, std::span<const RowReply> replies,
                               size_t count, std::span<const std::string> documents) {
  std::vector<size_t> order = rankReplies(replies);
  auto result = [&](size_t rank) {
    size_t index = order[rank];
    return fmt::format(R"({{"index": {}, "relevance_score": {}{}{}}})", index,
                       floatJson(sigmoid(replies[index].output.front())),
                       documents.empty() ? "" : R"(, "document": )" + documents[index],
                       truncationMark(replies[index].isTruncated));
  };
  constexpr size_t documentsPerSearchUnit = 100;
  std::random_device random;
  return listJson(
      std::min(count, order.size()), result,
      fmt::format(R"({{"id": "{:08x}{:08x}", "results": )", random(), random()),
      fmt::format(R"(, "meta": {{"billed_units": {{"search_units": {0}}}, "tokens": )"
                  R"({{"input_tokens": {1}}}}}, "model": {2}, "usage": {{"total_tokens": {1}}}}})",
                  (replies.size() + documentsPerSearchUnit - 1) / documentsPerSearchUnit,
                  countTokens(replies), quoteJson(model.name)));
}

/// Reads the fields that both versions have, and rejects any that is still unread.
static Call planRanking(RouteRequest &request, FieldReader &reader, const std::string &rankField,
                        Json settings) {
  auto query = reader.require<std::string>("query");
  const Json &documents = reader.require("documents");
  uint32_t count = UINT32_MAX;
  reader.read("top_n", count);
  bool returnsDocuments = false, truncates = request.options.autoTruncate;
  reader.read("return_documents", returnsDocuments);
  reader.read("truncation", truncates);
  reader.rejectUnknownKeys("a reranking");
  if (count == 0)
    throw badInput("`top_n` must be at least 1");
  request.checkRowCount(documents.size(), "documents");
  settings["truncate"] = truncates;
  ServedModel &model = request.choose(rerankerNeed);
  Call call = pairWithQuery(request, model, query, textsOfDocuments(documents, rankField),
                            "documents", settings);
  std::vector<std::string> echoed;
  if (returnsDocuments) {
    for (const Json &document : documents)
      echoed.push_back((document.is_string() ? Json{{"text", document}} : document).dump());
    call.renderBytes = 2 * request.text.size();
  }
  call.render = [&model, count, echoed = std::move(echoed)](std::span<const RowReply> replies) {
    return rankingJson(model, replies, count, echoed);
  };
  return call;
}

Call planCohereRerankV1(RouteRequest &request) {
  FieldReader reader = request.readFields();
  std::vector<std::string> fields = {"text"};
  reader.read("rank_fields", fields);
  if (fields.size() != 1)
    throw badInput("`rank_fields` must name one field; join several into one text");
  reader.requireAbsentOr("max_chunks_per_doc", 1);
  return planRanking(request, reader, fields.front(), Json::object());
}

Call planCohereRerankV2(RouteRequest &request) {
  FieldReader reader = request.readFields();
  uint32_t documentTokens = 4096;
  reader.read("max_tokens_per_doc", documentTokens);
  if (documentTokens == 0)
    throw badInput("`max_tokens_per_doc` must be at least 1");
  reader.requireAbsentOr("priority", 0);
  return planRanking(request, reader, "text", {{"max_pair_length", documentTokens}});
}

} // namespace kiln
