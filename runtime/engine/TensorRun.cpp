// Runs the unmasked tokens of each row, and scatters their outputs into zero-filled tensors.
#include "runtime/engine/TensorRun.h"

#include "runtime/base/Error.h"
#include "runtime/base/Interrupts.h"
#include "runtime/base/Progress.h"
#include "runtime/engine/Decoder.h"
#include "runtime/engine/LoadedModel.h"
#include "runtime/engine/PaddedBatch.h"
#include "runtime/io/checkpoint/Safetensors.h"

namespace kiln {

/// Returns `encoder_last_hidden_state` and, given `decoder_input_ids`, `logits`. The decoder is fed
/// one token at a time, as in generation.
static std::vector<FloatTensor>
computeDecoderTensors(const TensorSet &inputs, const std::string &source, LoadedModel &model) {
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

/// The names under which `transformers` returns the columns of an output port.
static std::vector<std::string> nameOutputs(const pef::ModelT &model, pef::PortRole role) {
  if (model.label_kind == LabelKind::Span)
    return {"start_logits", "end_logits"};
  return {pef::nameOf(role)};
}

std::vector<FloatTensor> computeTensors(const TensorSet &inputs, const std::string &source,
                                        LoadedModel &model, bool showsProgress) {
  if (hasDecoder(model.program()))
    return computeDecoderTensors(inputs, source, model);
  Forward &forward = model.plainForward();
  std::vector<std::string> names = nameOutputs(*model.program().model, forward.outputRole());
  PaddedBatch batch(inputs, source, model);
  bool pooled = forward.isPooled();
  size_t rows = batch.shape[0], length = pooled ? 1 : batch.shape[1];
  size_t count = names.size();
  // The number of values that each tensor has per token, or per row if pooled.
  size_t width = forward.outputWidth() / count;
  // A bad row is reported before any work is done.
  for (size_t index = 0; index < rows; ++index)
    batch.row(index);

  std::vector<std::vector<float>> planes(count);
  for (std::vector<float> &plane : planes)
    plane.resize(rows * length * width);
  std::optional<Progress> progress;
  if (showsProgress)
    progress.emplace("rows", rows);
  size_t next = 0;
  forward.run([&](bool) -> std::optional<Job> {
    if (next == rows)
      return std::nullopt;
    Sequence row = batch.row(next);
    std::vector<int32_t> places = pooled && !row.ids.empty() ? std::vector{0} : row.columns;
    Job job;
    if (!row.ids.empty())
      job.sequences.push_back(std::move(row));
    job.finish = [&, first = next++ * length, columns = std::move(places)](Outputs outputs) {
      for (size_t token = 0; token < columns.size(); ++token)
        for (size_t plane = 0; plane < count; ++plane)
          std::copy_n(&outputs[0][(token * count + plane) * width], width,
                      &planes[plane][(first + columns[token]) * width]);
      if (progress)
        progress->advance();
    };
    return job;
  });

  std::vector<int64_t> shape = batch.shape;
  if (pooled)
    shape.pop_back();
  if (count == 1)
    shape.push_back(static_cast<int64_t>(width));
  std::vector<FloatTensor> tensors(count);
  for (size_t plane = 0; plane < count; ++plane)
    tensors[plane] = {names[plane], shape, std::move(planes[plane])};
  return tensors;
}

void warnOfIgnoredLabels(const TensorSet &inputs, std::string_view source) {
  for (std::string_view name : labelTensorNames)
    if (inputs.find(name))
      warn(fmt::format("'{}': {} is ignored, since inference computes no loss", source, name));
}

void runTensors(const TensorSet &inputs, LoadedModel &model, const TensorFiles &files,
                const ExtraTensors &more) {
  std::string source = files.input.string();
  if (!more.write)
    warnOfIgnoredLabels(inputs, source);
  std::vector<FloatTensor> outputs = computeTensors(inputs, source, model, /*showsProgress=*/true);
  std::vector<Tensor> headers(outputs.size());
  std::ranges::transform(outputs, headers.begin(), &FloatTensor::view);
  headers.insert(headers.end(), more.headers.begin(), more.headers.end());
  model.artifact().requireUnchanged();
  InterruptDelay delay;
  SafetensorsWriter file(files.output, headers);
  for (const FloatTensor &output : outputs)
    file.write(output.view().bytes);
  if (more.write)
    more.write(file);
  file.commit();
}

} // namespace kiln
