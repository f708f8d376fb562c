// How a route's body becomes an order, and the order's replies a body.
#pragma once

#include "runtime/api/RowOrder.h"

namespace kiln {

struct Translation {
  RowOrder order;
  /// Throws a BadInput where bad rows fail the request.
  std::function<std::string(std::span<const RowReply>)> render;
};

/// For /predict: a row, or an array of rows.
Translation translateRows(RowOrder order);

/// For /v1/embeddings, as OpenAI's API has it. `model` is from SharedModel::describe.
Translation translateEmbeddings(Json body, const Json &model);

} // namespace kiln
