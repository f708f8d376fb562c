// Runs the unmasked tokens of each row, and scatters their outputs into zero-filled tensors.
#include "runtime/engine/TensorRun.h"

#include "runtime/base/Error.h"
#include "runtime/base/Interrupts.h"
#include "runtime/base/Progress.h"
#include "runtime/engine/Decoder.h"
#include "runtime/engine/LoadedModel.h"
#include "runtime/engine/ModuleBatch.h"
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

/// Runs a job for each row of a batch. `finish` gets the output of each row that has a token.
static void runRows(Forward &forward, size_t rows, bool showsProgress,
                    const std::function<Sequence(size_t)> &read,
                    const std::function<void(size_t, std::span<const float>)> &finish) {
  std::optional<Progress> progress;
  if (showsProgress)
    progress.emplace("rows", rows);
  size_t next = 0;
  forward.run([&](bool) -> std::optional<Job> {
    if (next == rows)
      return std::nullopt;
    Job job;
    if (Sequence row = read(next); !row.ids.empty())
      job.sequences.push_back(std::move(row));
    job.finish = [&, index = next++](Outputs outputs) {
      if (!outputs.empty())
        finish(index, outputs.front());
      if (progress)
        progress->advance();
    };
    return job;
  });
}

static std::vector<FloatTensor> computeModuleTensors(const TensorSet &inputs,
                                                     const std::string &source, LoadedModel &model,
                                                     bool showsProgress) {
  ModuleBatch batch(inputs, source, model.program(), model.feed());
  batch.checkLengthFlag(model.maxRowLength(), source);
  std::vector<FloatTensor> tensors;
  std::vector<OperandLayout> layouts;
  for (const auto &output : model.program().model->signature->outputs) {
    tensors.push_back({output->name, pef::shapeOf(*output, batch.size),
                       std::vector<float>(countElements(*output, batch.size))});
    layouts.emplace_back(*output, batch.size);
  }
  std::vector<size_t> lengths(batch.sequences.size());
  auto take = [&](size_t index) {
    lengths[index] = batch.sequences[index].ids.size();
    return std::move(batch.sequences[index]);
  };
  runRows(model.forward(), lengths.size(), showsProgress, take,
          [&](size_t index, std::span<const float> values) {
            for (size_t i = 0; i < layouts.size(); ++i) {
              size_t width = layouts[i].width();
              for (size_t row = 0; row < layouts[i].rowsOf(lengths[index]); ++row) {
                if (!batch.isPadding(layouts[i], index, row))
                  layouts[i].scatter(values.first(width), index, row * width,
                                     tensors[i].elements.data());
                values = values.subspan(width);
              }
            }
          });
  return tensors;
}

/// Returns `last_hidden_state` and, if the model has a pooler, `pooler_output`.
static std::vector<FloatTensor> computeImageFeatures(const TensorSet &inputs,
                                                     const std::string &source, LoadedModel &model,
                                                     bool showsProgress) {
  PaddedBatch batch(inputs, source, model);
  std::vector<FloatTensor> tensors;
  for (const Forward::Part &part : model.forward().parts()) {
    auto size = static_cast<int64_t>(part.sizeFor(batch.shape[1]));
    auto features = static_cast<int64_t>(part.features);
    if (part.role == pef::PortRole::Embedding)
      tensors.push_back({"pooler_output", {batch.shape[0], size}});
    else
      tensors.push_back({"last_hidden_state", {batch.shape[0], size / features, features}});
  }
  runRows(model.forward(), batch.shape[0], showsProgress,
          std::bind_front(&PaddedBatch::row, &batch), [&](size_t, std::span<const float> values) {
            for (size_t i = 0; i < tensors.size(); ++i) {
              std::span own = values.first(model.forward().parts()[i].sizeFor(batch.shape[1]));
              tensors[i].elements.insert(tensors[i].elements.end(), own.begin(), own.end());
              values = values.subspan(own.size());
            }
          });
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
  if (pef::isBareModule(model.description()))
    return computeModuleTensors(inputs, source, model, showsProgress);
  Forward &forward = model.plainForward();
  if (forward.outputRole() == pef::PortRole::LastHiddenState && model.feed().signals())
    return computeImageFeatures(inputs, source, model, showsProgress);
  std::vector<std::string> names = nameOutputs(*model.program().model, forward.outputRole());
  PaddedBatch batch(inputs, source, model);
  bool pooled = forward.isPooled();
  size_t rows = batch.shape[0], length = pooled ? 1 : batch.shape[1];
  size_t count = names.size();
  // The number of values that each tensor has per token, or per row if pooled.
  size_t width = forward.outputWidth() / count;
  // A bad row is reported before any work is done.
  std::vector<std::vector<int32_t>> columns(rows);
  for (size_t index = 0; index < rows; ++index)
    columns[index] = batch.row(index).columns;

  std::vector<std::vector<float>> planes(count);
  for (std::vector<float> &plane : planes)
    plane.resize(rows * length * width);
  runRows(forward, rows, showsProgress, std::bind_front(&PaddedBatch::row, &batch),
          [&](size_t index, std::span<const float> values) {
            if (values.size() != (pooled ? 1 : columns[index].size()) * forward.outputWidth())
              throw badInput("the artifact's output does not match its task; compile it again");
            for (size_t token = 0; token < (pooled ? 1 : columns[index].size()); ++token) {
              size_t place = index * length + (pooled ? 0 : columns[index][token]);
              for (size_t plane = 0; plane < count; ++plane)
                std::copy_n(&values[(token * count + plane) * width], width,
                            &planes[plane][place * width]);
            }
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

void warnOfIgnoredLabels(const TensorSet &inputs, std::string_view source,
                         const pef::ModelT &model) {
  if (pef::isBareModule(model))
    return;
  for (std::string_view name : labelTensorNames)
    if (inputs.find(name))
      warn(fmt::format("'{}': {} is ignored, since inference computes no loss", source, name));
}

void runTensors(const TensorSet &inputs, LoadedModel &model, const TensorFiles &files,
                const ExtraTensors &more) {
  std::string source = files.input.string();
  if (!more.write)
    warnOfIgnoredLabels(inputs, source, model.description());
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
