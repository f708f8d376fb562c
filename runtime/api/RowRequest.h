// One caller's request to answer some rows, and the replies to it.
#pragma once

#include "runtime/io/data/InputRows.h"

#include <atomic>
#include <chrono>
#include <functional>
#include <span>

namespace kiln {

struct RowReply {
  /// The row's `id` as JSON, or empty.
  std::string id;
  /// Why the row is bad, or empty.
  std::string error;
  /// The members of the answer's JSON object, or else its numbers.
  std::string fields;
  std::vector<float> output;
  size_t tokens = 0;
  bool isTruncated = false;
  /// When the row left the queue.
  std::chrono::steady_clock::time_point start;
};

struct RowRequest {
  /// A row that already has an error gets that error as its reply.
  std::vector<InputRow> rows;
  /// Whether the caller sent an array, and not one row.
  bool isArray = true;
  /// For readAnswerOptions.
  Json options = Json::object();
  /// If set, each reply has an `output` instead of `fields`: an embedding, or else the logits.
  /// The caller then reports truncation itself.
  bool wantsOutputs = false;
  /// If set, it sees each reply as it is finished. An exception fails the request.
  std::function<void(size_t index, const RowReply &)> checkReply;
  /// Once the caller sets this, no further sequence is started, and the request fails.
  std::shared_ptr<std::atomic<bool>> isCancelled = std::make_shared<std::atomic<bool>>();
};

/// Receives a reply for each row, or the exception if the whole request failed. It must not throw.
using ReplyCallback = std::function<void(std::vector<RowReply>, std::exception_ptr)>;

/// Parses a JSON array as one row per element, each of which can fail separately. Any other value
/// is a single row. `source` names the text in errors. `checkCount` sees the number of rows first.
RowRequest splitRowRequest(std::string_view text, std::string_view source,
                           const std::function<void(size_t)> &checkCount = nullptr);

/// Renames the members of each row. A row that cannot be renamed gets an error.
void renameToTaskFields(RowRequest &rowRequest, InputKind kind);

/// Does both of the above.
RowRequest parseRowRequest(std::string_view text, std::string_view source, InputKind kind);

/// Formats the replies as an array, with an error entry for each bad row. Without `asArray`,
/// formats the single row's object, or throws its error.
std::string joinReplies(std::span<const RowReply> replies, bool asArray);

} // namespace kiln
