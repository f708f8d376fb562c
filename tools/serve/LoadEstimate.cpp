// The estimates lean high. An answer that still outgrows its own extends the reservation.
#include "tools/serve/LoadEstimate.h"

#include "runtime/io/data/Row.h"

namespace kiln {

/// A float, and its 15 characters of JSON. The text is held twice while it grows.
constexpr uint64_t bytesPerValue = 4 + 2 * 15;
/// The reply itself, and the members around its values.
constexpr uint64_t bytesPerReply = 512;

static uint64_t memoryOf(const Json &value) {
  // A node of the map or an element of the vector, and the header of what it points to.
  constexpr uint64_t nodeBytes = 128;
  if (value.is_string())
    return nodeBytes + value.get_ref<const std::string &>().size();
  if (value.is_primitive())
    return 2 * sizeof(Json);
  uint64_t bytes = nodeBytes;
  for (auto member = value.begin(); member != value.end(); ++member)
    bytes += memoryOf(*member) + (value.is_object() ? nodeBytes + member.key().size() : 0);
  return bytes;
}

static uint64_t tokensOf(const Json &row, const ServedModel &model) {
  // English has about four bytes for each token, and Chinese three.
  constexpr uint64_t bytesPerToken = 3, specialTokens = 3;
  InputKind kind = model.shared.inputKind();
  uint64_t longest = model.description["max_seq_length"];
  if (modalityOf(kind))
    return longest;
  uint64_t tokens = textBytesOf(row) / bytesPerToken + specialTokens;
  // A context is split into windows, and any other text is cut.
  if (kind == InputKind::Questions)
    return tokens;
  auto labels = row.find("candidate_labels");
  uint64_t copies = labels == row.end() ? 1
                    : labels->is_string()
                        ? 1 + std::ranges::count(labels->get_ref<const std::string &>(), ',')
                        : labels->size();
  return copies * std::min(tokens, longest);
}

LoadEstimate estimateLoad(const Call &call) {
  LoadEstimate estimate{.requestBytes = call.renderBytes};
  if (!call.model)
    return estimate;
  const Json &model = call.model->description;
  // A request without rows still takes a place in the queue.
  estimate.rows = std::max<uint64_t>(call.request.rows.size(), 1);
  for (const InputRow &row : call.request.rows) {
    estimate.tokens += tokensOf(row.fields, *call.model);
    estimate.requestBytes += memoryOf(row.fields) + row.error.size();
  }
  // SPLADE keeps a few hundred words of its vocabulary, each as an index and a value.
  constexpr uint64_t sparseValues = 1024;
  uint64_t values = estimate.rows * model["labels"].size();
  if (call.request.options.contains("output_value"))
    values = estimate.tokens * model["hidden_size"].get<uint64_t>();
  else if (call.model->kind == ModelKind::SparseEmbedder)
    values = estimate.rows * sparseValues;
  else if (model.contains("dimensions"))
    values = (call.model->kind == ModelKind::Embedder ? estimate.rows : estimate.tokens) *
             model["dimensions"].get<uint64_t>();
  estimate.answerBytes = estimate.rows * bytesPerReply + values * bytesPerValue;
  return estimate;
}

uint64_t answerBytesOf(const RowReply &reply) {
  return bytesPerReply + reply.output.size() * bytesPerValue +
         3 * (reply.id.size() + reply.error.size() + reply.fields.size());
}

} // namespace kiln
