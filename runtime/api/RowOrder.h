// The rows that one caller wants answered, and what becomes of them.
#pragma once

#include "runtime/io/data/InputRows.h"

#include <atomic>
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
  /// One that has an error gets it as its reply.
  std::vector<InputRow> rows;
  /// Whether the caller sent an array, and not one row.
  bool isArray = true;
  /// For readAnswerOptions.
  Json options = Json::object();
  /// Replies have `output`, that of a row's first sequence, in place of `fields`.
  bool wantsOutputs = false;
  /// Once the caller sets this, no further row is started.
  std::shared_ptr<std::atomic<bool>> isCancelled = std::make_shared<std::atomic<bool>>();
};

/// Takes a reply for each row or, if the order failed as a whole, the reason. It must not throw.
using Delivery = std::function<void(std::vector<RowReply>, std::exception_ptr)>;

/// The elements of a JSON array, each of which can be bad alone, or else the value as the only row.
/// `source` names the text in errors.
RowOrder readOrder(std::string_view text, std::string_view source, InputKind kind);

/// An array in which each bad row has its error, or else the only row's object. If that row is bad,
/// its error is thrown.
std::string joinReplies(std::span<const RowReply> replies, bool asArray);

} // namespace kiln
