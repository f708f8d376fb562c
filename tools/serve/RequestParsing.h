// Parses the body of a request into rows for the model, and renders the replies as a response body.
#pragma once

#include "runtime/api/RowRequest.h"

namespace kiln {

struct ParsedRequest {
  RowRequest request;
  /// Throws BadInput on routes where a bad row fails the whole request.
  std::function<std::string(std::span<const RowReply>)> render;
};

/// For /predict: a row, or an array of rows.
ParsedRequest parsePredictRequest(RowRequest request);

/// For /v1/embeddings, which follows OpenAI's API. `model` comes from SharedModel::describe.
ParsedRequest parseEmbeddingsRequest(Json body, const Json &model);

} // namespace kiln
