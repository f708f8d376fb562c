// Runs the real tokens of each row, and scatters their outputs back among zeros.
#include "runtime/tasks/TensorRun.h"

#include "runtime/base/Error.h"
#include "runtime/base/Progress.h"
#include "runtime/checkpoint/SafetensorsFile.h"
#include "runtime/checkpoint/SafetensorsWriter.h"
#include "runtime/tasks/Interrupts.h"
#include "runtime/tasks/LoadedModel.h"
#include "runtime/tasks/PaddedBatch.h"

namespace kiln {

void runTensors(const SafetensorsFile &inputs, const TaskKind &task, LoadedModel &model,
                const RunOptions &options, std::span<const Tensor> more) {
  PaddedBatch batch(inputs, options.inputTensors.string(), model);
  for (std::string_view name : labelTensorNames)
    if (inputs.find(name) && more.empty())
      warn(fmt::format("'{}': {} is ignored, since inference computes no loss",
                       options.inputTensors.string(), name));
  size_t rows = batch.shape[0], length = batch.shape[1], count = task.outputTensors.size();
  // The values that each tensor has for a token.
  size_t depth = model.forward().outputWidth() / count;
  // A bad row is reported before any work is done.
  for (size_t index = 0; index < rows; ++index)
    batch.row(index);

  std::vector<std::vector<float>> planes(count);
  for (std::vector<float> &plane : planes)
    plane.resize(rows * length * depth);
  Progress progress("rows", rows);
  size_t next = 0;
  model.forward().run([&](bool) -> std::optional<Job> {
    if (next == rows)
      return std::nullopt;
    UnpaddedRow row = batch.row(next);
    Job job;
    if (!row.columns.empty())
      job.sequences.push_back(std::move(row.sequence));
    job.finish = [&, first = next++ * length, columns = std::move(row.columns)](Outputs outputs) {
      for (size_t token = 0; token < columns.size(); ++token)
        for (size_t plane = 0; plane < count; ++plane)
          std::copy_n(&outputs[0][(token * count + plane) * depth], depth,
                      &planes[plane][(first + columns[token]) * depth]);
      progress.advance();
    };
    return job;
  });

  std::vector<int64_t> shape = batch.shape;
  if (count == 1)
    shape.push_back(static_cast<int64_t>(depth));
  std::vector<Tensor> tensors(count);
  for (size_t plane = 0; plane < count; ++plane)
    tensors[plane] = {task.outputTensors[plane], DataType::F32, shape,
                      std::as_bytes(std::span(planes[plane]))};
  tensors.insert(tensors.end(), more.begin(), more.end());
  InterruptDelay delay;
  writeSafetensors(options.outputTensors, tensors);
}

} // namespace kiln
