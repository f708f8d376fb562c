// Replies have the same format as the output lines of `kiln run`.
#include "runtime/api/RowRequest.h"

#include "runtime/io/data/Row.h"
#include "runtime/io/data/RowTracker.h"

namespace kiln {

RowRequest parseRowRequest(std::string_view text, std::string_view source, InputKind kind) {
  std::optional<std::vector<std::string_view>> elements = splitJson(text);
  RowRequest rowRequest{.isArray = elements && text[text.find_first_of("[{")] == '['};
  Json single = rowRequest.isArray ? Json() : parseJson(text, source);
  for (size_t index = 0; index < (rowRequest.isArray ? elements->size() : 1); ++index) {
    InputRow &row = rowRequest.rows.emplace_back(InputRow{index + 1});
    try {
      row.fields =
          rowRequest.isArray ? parseRow((*elements)[index]) : std::exchange(single, Json());
      renameToTaskFields(row.fields, kind);
    } catch (const Error &error) {
      row.error = error.what();
    }
  }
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
