// SPLADE: a weight for each token of the vocabulary, of which the answer lists the nonzero ones.
#include "runtime/base/Json.h"
#include "runtime/io/data/Row.h"
#include "runtime/tasks/Scores.h"
#include "runtime/tasks/embedding/InferenceTask.h"

#include <fmt/ranges.h>

namespace kiln {
namespace {

/// The indices of the `limit` greatest nonzero weights, in order. Ties go to the first index.
std::vector<size_t> findActiveDims(std::span<const float> weights, size_t limit) {
  requireFinite(weights);
  std::vector<size_t> indices;
  for (size_t index = 0; index < weights.size(); ++index)
    if (weights[index] != 0)
      indices.push_back(index);
  if (indices.size() > limit) {
    indices = rankScores(weights, limit);
    std::ranges::sort(indices);
  }
  return indices;
}

std::string formatSparse(size_t limit, Outputs outputs) {
  std::vector<size_t> indices = findActiveDims(outputs[0], limit);
  std::vector<float> values(indices.size());
  std::ranges::transform(indices, values.begin(), [&](size_t index) { return outputs[0][index]; });
  return fmt::format(R"("indices": [{}], "values": {})", fmt::join(indices, ", "),
                     floatsJson(values));
}

std::vector<float> keepActiveDims(size_t limit, Outputs outputs) {
  std::vector<float> weights(outputs[0].size());
  for (size_t index : findActiveDims(outputs[0], limit))
    weights[index] = outputs[0][index];
  return weights;
}

class SparseEmbedding final : public InferenceTask {
public:
  using InferenceTask::InferenceTask;

  Request prepare(const Json &row, std::string_view) override {
    rejectFields(row, {"dimensions", "normalize"}, "sparse embeddings");
    uint32_t saved = model.description().text->max_active_dims;
    size_t limit = countOf(row, "max_active_dims")
                       .value_or(options.maxActiveDims.value_or(saved > 0 ? saved : UINT32_MAX));
    return {
        {encoder.encodeRow(row, promptOfRow(row, model, prompt), lengthOfRow(row, model, options))},
        std::bind_front(formatSparse, limit),
        std::bind_front(keepActiveDims, limit)};
  }
};

} // namespace

std::unique_ptr<Task> createSparseEmbedding(const TaskModel &model, const RunOptions &options) {
  return std::make_unique<SparseEmbedding>(model, options);
}

} // namespace kiln
