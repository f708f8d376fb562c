// Replies have the same format as the output lines of `kiln run`.
#include "runtime/api/RowRequest.h"

#include "runtime/io/data/Row.h"
#include "runtime/io/data/RowTracker.h"

namespace kiln {

RowRequest splitRowRequest(std::string_view text, std::string_view source,
                           const std::function<void(size_t)> &checkCount) {
  std::optional<std::vector<std::string_view>> elements = splitJson(text);
  RowRequest rowRequest{.isArray = elements && text[text.find_first_of("[{")] == '['};
  if (checkCount)
    checkCount(rowRequest.isArray ? elements->size() : 1);
  if (!rowRequest.isArray) {
    rowRequest.rows.push_back({1, parseJson(text, source)});
    return rowRequest;
  }
  for (std::string_view element : *elements) {
    InputRow &row = rowRequest.rows.emplace_back(InputRow{rowRequest.rows.size() + 1});
    try {
      row.fields = parseRow(element);
    } catch (const Error &error) {
      row.error = error.what();
    }
  }
  return rowRequest;
}

void renameToTaskFields(RowRequest &rowRequest, InputKind kind) {
  for (InputRow &row : rowRequest.rows)
    try {
      if (row.error.empty())
        renameToTaskFields(row.fields, kind);
    } catch (const Error &error) {
      row.error = error.what();
    }
}

RowRequest parseRowRequest(std::string_view text, std::string_view source, InputKind kind) {
  RowRequest rowRequest = splitRowRequest(text, source);
  renameToTaskFields(rowRequest, kind);
  return rowRequest;
}

std::string joinReplies(std::span<const RowReply> replies, bool asArray) {
  if (!asArray && !replies.front().error.empty())
    throw badInput("{}", replies.front().error);
  if (!asArray)
    return replyLine(replies.front().id, replies.front().fields);
  std::string text = "[";
  for (size_t index = 0; index < replies.size(); ++index) {
    const RowReply &reply = replies[index];
    text += index > 0 ? ", " : "";
    text += reply.error.empty() ? replyLine(reply.id, reply.fields)
                                : errorLine(reply.id, index + 1, reply.error);
  }
  return text + "]";
}

} // namespace kiln
