// Answers have the spelling of the lines of `kiln run`.
#include "runtime/api/RowOrder.h"

#include "runtime/data/LineExchange.h"

namespace kiln {

std::vector<Json> rowsOf(Json input) {
  if (input.is_array())
    return std::move(input.get_ref<Json::array_t &>());
  std::vector<Json> rows;
  rows.push_back(std::move(input));
  return rows;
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
