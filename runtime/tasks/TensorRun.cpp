// Drops the masked positions of each row, keeps the others' position ids, and scatters the outputs
// back among zeros.
#include "runtime/tasks/TensorRun.h"

#include "runtime/base/Error.h"
#include "runtime/base/Progress.h"
#include "runtime/base/Spelling.h"
#include "runtime/checkpoint/SafetensorsFile.h"
#include "runtime/checkpoint/SafetensorsWriter.h"
#include "runtime/pef/CompileCommand.h"
#include "runtime/tasks/Interrupts.h"
#include "runtime/tasks/LoadedModel.h"

namespace kiln {
namespace {

/// A row's real tokens, and the column that each came from.
struct UnpaddedRow {
  Sequence sequence;
  std::vector<size_t> columns;
};

class PaddedBatch {
public:
  PaddedBatch(const SafetensorsFile &file, std::string source, const LoadedModel &model)
      : file(file), source(std::move(source)), model(model) {
    checkNames();
    const Tensor *ids = file.find("input_ids");
    if (!ids)
      throw badInput("'{}' has no tensor input_ids", this->source);
    shape = ids->shape;
    if (shape.size() != 2 || ids->bytes.empty())
      throw badInput("'{}': input_ids has the shape {}, but must be [batch, length] and not empty",
                     this->source, shapeText(shape));
    for (const char *name : {"attention_mask", "token_type_ids", "position_ids"})
      if (const Tensor *tensor = file.find(name);
          tensor && tensor->shape != shape && tensor->shape != std::vector<int64_t>{1, shape[1]})
        throw badInput("'{}': {} has the shape {}, but input_ids has {}", this->source, name,
                       shapeText(tensor->shape), shapeText(shape));
  }

  UnpaddedRow row(size_t index) const {
    try {
      return unpad(index);
    } catch (const Error &error) {
      throw badInput("'{}', row {}: {}", source, index, error.what());
    }
  }

  std::vector<int64_t> shape;

private:
  void checkNames() const {
    const std::vector<std::string> inputs = {"input_ids", "attention_mask", "token_type_ids",
                                             "position_ids"};
    for (const Tensor &tensor : file.tensors()) {
      const std::string &name = tensor.name;
      if (name == "labels" || name == "start_positions" || name == "end_positions")
        warn(fmt::format("'{}': {} is ignored, since inference computes no loss", source, name));
      else if (name == "token_type_ids" && !model.feed().readsTokenTypes())
        warn(fmt::format("'{}': {} is ignored, since the model has no token types", source, name));
      else if (std::ranges::count(inputs, name) == 0)
        throw badInput("'{}': the model has no input '{:.80}'; did you mean '{}'?", source, name,
                       nearestSpelling(name.substr(0, 80), inputs));
    }
  }

  /// Empty if there is no such tensor. A tensor of one row serves every row.
  std::vector<int32_t> valuesOf(std::string_view name, size_t index) const {
    const Tensor *tensor = file.find(name);
    std::vector<int32_t> values(tensor ? shape[1] : 0);
    if (tensor)
      tensor->read(values, tensor->shape[0] == 1 ? 0 : index * shape[1]);
    return values;
  }

  UnpaddedRow unpad(size_t index) const {
    std::vector<int32_t> ids = valuesOf("input_ids", index);
    std::vector<int32_t> mask = valuesOf("attention_mask", index);
    std::vector<int32_t> types = valuesOf("token_type_ids", index);
    std::vector<int32_t> positions = valuesOf("position_ids", index);
    UnpaddedRow row;
    for (size_t column = 0; column < ids.size(); ++column) {
      if (!mask.empty() && mask[column] == 0)
        continue;
      if (!mask.empty() && mask[column] != 1)
        throw badInput("attention_mask holds {}, but may hold only 0 and 1", mask[column]);
      row.columns.push_back(column);
      row.sequence.ids.push_back(ids[column]);
      row.sequence.types.push_back(types.empty() ? 0 : types[column]);
      row.sequence.positions.push_back(positions.empty() ? column : positions[column]);
    }
    checkLength(row.columns.size());
    if (!row.columns.empty())
      model.feed().check(row.sequence);
    return row;
  }

  void checkLength(size_t length) const {
    const pef::ModelT &compiled = *model.program().model;
    if (length > compiled.positions)
      throw badInput("input_ids has {} unmasked tokens, but the model has only {} positions",
                     length, compiled.positions);
    if (length > compiled.max_seq_length)
      throw badInput("input_ids has {} unmasked tokens, but the artifact takes at most {}; compile "
                     "it with\n  {}",
                     length, compiled.max_seq_length,
                     compileCommand(model.program(), {{"max_seq_length", std::to_string(length)}}));
    if (length > model.maxSeqLength())
      throw badInput("input_ids has {} unmasked tokens, but --max_seq_length is {}", length,
                     model.maxSeqLength());
  }

  const SafetensorsFile &file;
  std::string source;
  const LoadedModel &model;
};

} // namespace

void runTensors(const SafetensorsFile &inputs, const TaskKind &task, LoadedModel &model,
                const RunOptions &options) {
  PaddedBatch batch(inputs, options.inputTensors.string(), model);
  size_t rows = batch.shape[0], length = batch.shape[1], width = task.outputTensors.size();
  // A bad row is reported before any work is done.
  for (size_t index = 0; index < rows; ++index)
    batch.row(index);

  std::vector<std::vector<float>> planes(width, std::vector<float>(rows * length));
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
        for (size_t plane = 0; plane < width; ++plane)
          planes[plane][first + columns[token]] = outputs[0][token * width + plane];
      progress.advance();
    };
    return job;
  });

  std::vector<Tensor> tensors(width);
  for (size_t plane = 0; plane < width; ++plane)
    tensors[plane] = {task.outputTensors[plane], DataType::F32, batch.shape,
                      std::as_bytes(std::span(planes[plane]))};
  InterruptDelay delay;
  writeSafetensors(options.outputTensors, tensors);
}

} // namespace kiln
