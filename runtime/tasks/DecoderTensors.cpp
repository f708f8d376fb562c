// Gives the decoder its tokens one at a time, as a search would.
#include "runtime/tasks/DecoderTensors.h"

#include "runtime/base/Error.h"
#include "runtime/tasks/Decoder.h"
#include "runtime/tasks/LoadedModel.h"
#include "runtime/tasks/PaddedBatch.h"

namespace kiln {

std::vector<FloatTensor> computeDecoderTensors(const TensorSet &inputs, const std::string &source,
                                               LoadedModel &model) {
  PaddedBatch batch(inputs, source, model);
  Decoder decoder(model);
  const Tensor *given = inputs.find("decoder_input_ids");
  if (given && (given->shape.size() != 2 || given->shape[0] != batch.shape[0] ||
                given->shape[1] > static_cast<int64_t>(decoder.positions())))
    throw badInput("'{}': decoder_input_ids has the shape {}, but must have {} rows of at most {}",
                   source, shapeText(given->shape), batch.shape[0], decoder.positions());
  std::vector<int32_t> ids = given ? given->toVector<int32_t>() : std::vector<int32_t>();
  size_t rows = batch.shape[0], length = ids.size() / rows;
  uint32_t vocabulary = model.program().model->vocabulary_size;

  std::vector<float> states, logits(ids.size() * vocabulary);
  for (size_t first = 0; first < rows; first += decoder.slots()) {
    size_t count = std::min(decoder.slots(), rows - first);
    std::vector<Sequence> windows(count);
    for (size_t slot = 0; slot < count; ++slot)
      windows[slot] = batch.row(first + slot);
    for (const std::vector<float> &encoded : decoder.start(std::move(windows)))
      states.insert(states.end(), encoded.begin(), encoded.end());
    for (size_t column = 0; column < length; ++column) {
      std::vector<std::vector<int32_t>> tokens(count);
      for (size_t slot = 0; slot < count; ++slot)
        tokens[slot] = {ids[(first + slot) * length + column]};
      for (size_t row = first; const std::vector<float> &scores : decoder.extend(tokens))
        std::ranges::copy(scores, &logits[(row++ * length + column) * vocabulary]);
    }
  }

  auto width = static_cast<int64_t>(model.forward().outputWidth());
  std::vector<FloatTensor> tensors;
  tensors.push_back(
      {"encoder_last_hidden_state", {batch.shape[0], batch.shape[1], width}, std::move(states)});
  if (given)
    tensors.push_back({"logits", {batch.shape[0], given->shape[1], vocabulary}, std::move(logits)});
  return tensors;
}

} // namespace kiln
