// The rows that one caller wants answered, and what becomes of them.
#pragma once

#include "runtime/base/Json.h"

#include <functional>
#include <span>

namespace kiln {

struct RowReply {
  /// The row's `id` as JSON, or empty.
  std::string id;
  /// Why the row is bad, or empty.
  std::string error;
  /// The members of the answer's JSON object, or else the model's output itself.
  std::string fields;
  std::vector<float> output;
  size_t tokens = 0;
};

struct RowOrder {
  std::vector<Json> rows;
  /// For readAnswerOptions.
  Json options = Json::object();
  /// Replies have `output`, that of a row's first sequence, in place of `fields`.
  bool wantsOutputs = false;
};

/// Takes a reply for each row or, if the order failed as a whole, the reason. It must not throw.
using Delivery = std::function<void(std::vector<RowReply>, std::exception_ptr)>;

/// The elements of an array, or else the value as the only row.
std::vector<Json> rowsOf(Json input);

/// An array in which each bad row has its error, or else the only row's object. If that row is bad,
/// its error is thrown.
std::string joinReplies(std::span<const RowReply> replies, bool asArray);

} // namespace kiln
