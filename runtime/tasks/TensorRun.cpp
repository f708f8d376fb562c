// Runs the real tokens of each row, and scatters their outputs back among zeros.
#include "runtime/tasks/TensorRun.h"

#include "runtime/base/Error.h"
#include "runtime/base/Progress.h"
#include "runtime/io/checkpoint/SafetensorsWriter.h"
#include "runtime/tasks/Decoder.h"
#include "runtime/tasks/DecoderTensors.h"
#include "runtime/tasks/Interrupts.h"
#include "runtime/tasks/LoadedModel.h"
#include "runtime/tasks/PaddedBatch.h"
#include "runtime/tasks/Task.h"

namespace kiln {

std::vector<FloatTensor> computeTensors(const TensorSet &inputs, const std::string &source,
                                        LoadedModel &model, bool showsProgress) {
  if (hasDecoder(model.program()))
    return computeDecoderTensors(inputs, source, model);
  TaskKind task = findTask(model.program().model->task);
  Forward &forward = model.plainForward();
  PaddedBatch batch(inputs, source, model);
  bool pooled = forward.isPooled();
  size_t rows = batch.shape[0], length = pooled ? 1 : batch.shape[1];
  size_t count = task.outputTensors.size();
  // The values that each tensor has for a token, or if pooled for a row.
  size_t depth = forward.outputWidth() / count;
  // A bad row is reported before any work is done.
  for (size_t index = 0; index < rows; ++index)
    batch.row(index);

  std::vector<std::vector<float>> planes(count);
  for (std::vector<float> &plane : planes)
    plane.resize(rows * length * depth);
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
          std::copy_n(&outputs[0][(token * count + plane) * depth], depth,
                      &planes[plane][(first + columns[token]) * depth]);
      if (progress)
        progress->advance();
    };
    return job;
  });

  std::vector<int64_t> shape = batch.shape;
  if (pooled)
    shape.pop_back();
  if (count == 1)
    shape.push_back(static_cast<int64_t>(depth));
  std::vector<FloatTensor> tensors(count);
  for (size_t plane = 0; plane < count; ++plane)
    tensors[plane] = {task.outputTensors[plane], shape, std::move(planes[plane])};
  return tensors;
}

void warnOfIgnoredLabels(const TensorSet &inputs, std::string_view source) {
  for (std::string_view name : labelTensorNames)
    if (inputs.find(name))
      warn(fmt::format("'{}': {} is ignored, since inference computes no loss", source, name));
}

void runTensors(const TensorSet &inputs, LoadedModel &model, const RunOptions &options,
                const FurtherTensors &more) {
  std::string source = options.inputTensors.string();
  if (!more.write)
    warnOfIgnoredLabels(inputs, source);
  std::vector<FloatTensor> outputs = computeTensors(inputs, source, model, /*showsProgress=*/true);
  std::vector<Tensor> headers(outputs.size());
  std::ranges::transform(outputs, headers.begin(), &FloatTensor::view);
  headers.insert(headers.end(), more.headers.begin(), more.headers.end());
  model.artifact().requireUnchanged();
  InterruptDelay delay;
  SafetensorsWriter file(options.outputTensors, headers);
  for (const FloatTensor &output : outputs)
    file.write(output.view().bytes);
  if (more.write)
    more.write(file);
  file.commit();
}

} // namespace kiln
