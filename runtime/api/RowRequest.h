// One caller's request to answer some rows, and the replies to it.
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

struct RowRequest {
  /// A row that already has an error gets that error as its reply.
  std::vector<InputRow> rows;
  /// Whether the caller sent an array, and not one row.
  bool isArray = true;
  /// For readAnswerOptions.
  Json options = Json::object();
  /// If set, each reply has the raw `output` of the row's first sequence instead of `fields`.
  bool wantsOutputs = false;
  /// Once the caller sets this, no further row is started.
  std::shared_ptr<std::atomic<bool>> isCancelled = std::make_shared<std::atomic<bool>>();
};

/// Receives a reply for each row, or the exception if the whole request failed. It must not throw.
using ReplyCallback = std::function<void(std::vector<RowReply>, std::exception_ptr)>;

/// Parses a JSON array as one row per element, each of which can fail separately. Any other value
/// is a single row. `source` names the text in errors.
RowRequest parseRowRequest(std::string_view text, std::string_view source, InputKind kind);

/// Formats the replies as an array, with an error entry for each bad row. Without `asArray`,
/// formats the single row's object, or throws its error.
std::string joinReplies(std::span<const RowReply> replies, bool asArray);

} // namespace kiln
