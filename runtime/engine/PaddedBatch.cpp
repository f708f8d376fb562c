// Drops the masked positions of each row, and keeps the others' position ids.
#include "runtime/engine/PaddedBatch.h"

#include "runtime/base/EditDistance.h"
#include "runtime/base/Error.h"
#include "runtime/engine/LoadedModel.h"
#include "runtime/engine/SignalLayout.h"
#include "runtime/io/checkpoint/Tensor.h"
#include "runtime/pef/CompileCommand.h"

namespace kiln {

PaddedBatch::PaddedBatch(const TensorSet &inputs, std::string source, const LoadedModel &model)
    : inputs(inputs), source(std::move(source)), model(model) {
  if (model.feed().signals()) {
    shape = measureSignals(inputs, *model.feed().signals(), this->source);
    return;
  }
  checkNames();
  const Tensor *ids = inputs.find("input_ids");
  if (!ids)
    throw badInput("'{}' has no tensor input_ids", this->source);
  shape = ids->shape;
  if (shape.size() != 2 || ids->bytes.empty())
    throw badInput("'{}': input_ids has the shape {}, but must be [batch, length] and not empty",
                   this->source, shapeText(shape));
  for (const char *name : {"attention_mask", "token_type_ids", "position_ids"})
    if (const Tensor *tensor = inputs.find(name);
        tensor && tensor->shape != shape && tensor->shape != std::vector<int64_t>{1, shape[1]})
      throw badInput("'{}': {} has the shape {}, but input_ids has {}", this->source, name,
                     shapeText(tensor->shape), shapeText(shape));
}

Sequence PaddedBatch::row(size_t index) const {
  try {
    if (!model.feed().signals())
      return unpad(index);
    Sequence sequence = readSignal(inputs, *model.feed().signals(), index);
    checkLength(sequence.ids.size());
    return sequence;
  } catch (const Error &error) {
    throw badInput("'{}', row {}: {}", source, index, error.what());
  }
}

void PaddedBatch::checkNames() const {
  std::vector<std::string> known = {"input_ids", "attention_mask", "token_type_ids",
                                    "position_ids"};
  known.insert(known.end(), labelTensorNames.begin(), labelTensorNames.end());
  for (const Tensor &tensor : inputs.tensors()) {
    const std::string &name = tensor.name;
    if (name == "token_type_ids" && !model.feed().readsTokenTypes())
      warn(fmt::format("'{}': {} is ignored, since the model has no token types", source, name));
    else if (name == "position_ids" && model.description().signature &&
             !model.feed().readsPositions())
      throw badInput("'{}': the model was exported without position_ids; leave them out", source);
    else if (std::ranges::count(known, name) == 0)
      throw badInput("'{}': the model has no input '{:.80}'; did you mean '{}'?", source, name,
                     closestMatch(name.substr(0, 80), known));
  }
}

std::vector<int32_t> PaddedBatch::valuesOf(std::string_view name, size_t index) const {
  const Tensor *tensor = inputs.find(name);
  std::vector<int32_t> values(tensor ? shape[1] : 0);
  if (tensor)
    tensor->read(values, tensor->shape[0] == 1 ? 0 : index * shape[1]);
  return values;
}

/// The reference's classifier may read a masked column, which Kiln does not compute.
static void checkClassifiedColumn(const pef::ModelT &model, std::span<const int32_t> ids,
                                  std::span<const int32_t> columns) {
  if (model.label_kind != LabelKind::Class && model.label_kind != LabelKind::Targets)
    return;
  if (model.classified_rows == pef::ClassifiedRows::First && columns.front() > 0)
    throw badInput("attention_mask hides the first column, which the classifier's head reads; pad "
                   "on the right");
  if (model.classified_rows != pef::ClassifiedRows::Last)
    return;
  auto last = static_cast<int32_t>(ids.size()) - 1;
  while (last > 0 && ids[last] == model.skipped_id)
    --last;
  if (!std::ranges::binary_search(columns, last))
    throw badInput("attention_mask hides column {}, which the classifier's head reads as the last "
                   "that is not the config's pad_token_id; pad with that id, or on the left",
                   last);
}

/// An imported model gives each token the position of its row, and may depend on its padding.
static void checkImportedPadding(const pef::ModelT &model, std::span<const int32_t> columns,
                                 size_t length) {
  if (!model.signature)
    return;
  if (const std::string &reason = model.signature->padding_reason;
      !reason.empty() && columns.size() < length)
    throw badInput("attention_mask holds a zero, but this model's result depends on its padding "
                   "({}); give rows without padding",
                   reason);
  if (!columns.empty() && columns.back() >= std::ssize(columns))
    throw badInput("attention_mask must hold ones, and then zeros, for an imported model; pad on "
                   "the right");
}

Sequence PaddedBatch::unpad(size_t index) const {
  std::vector<int32_t> ids = valuesOf("input_ids", index);
  std::vector<int32_t> mask = valuesOf("attention_mask", index);
  std::vector<int32_t> types = valuesOf("token_type_ids", index);
  std::vector<int32_t> positions = valuesOf("position_ids", index);
  if (positions.empty() && (!model.description().signature || model.feed().readsPositions()))
    positions = defaultPositions(*model.program().model, ids);
  Sequence row;
  for (size_t column = 0; column < ids.size(); ++column) {
    if (!mask.empty() && mask[column] == 0)
      continue;
    if (!mask.empty() && mask[column] != 1)
      throw badInput("attention_mask holds {}, but may hold only 0 and 1", mask[column]);
    row.ids.push_back(ids[column]);
    row.types.push_back(types.empty() ? 0 : types[column]);
    if (!positions.empty())
      row.positions.push_back(positions[column]);
    row.columns.push_back(static_cast<int32_t>(column));
  }
  checkLength(row.columns.size());
  checkImportedPadding(*model.program().model, row.columns, ids.size());
  if (row.columns.empty())
    return row;
  checkClassifiedColumn(*model.program().model, ids, row.columns);
  model.feed().check(row);
  return row;
}

void PaddedBatch::checkLength(size_t length) const {
  const pef::ModelT &compiled = *model.program().model;
  if (length > longestSequence(compiled))
    throw badInput("input_ids has {} unmasked tokens, but the model has only {} positions", length,
                   longestSequence(compiled));
  if (length > compiled.max_seq_length)
    throw badInput("input_ids has {} unmasked tokens, but the artifact takes at most {}; compile "
                   "it with\n  {}",
                   length, compiled.max_seq_length,
                   compileCommand(model.program(), {{"max_seq_length", std::to_string(length)}}));
  if (length > model.maxRowLength())
    throw badInput("input_ids has {} unmasked tokens, but --max_seq_length is {}", length,
                   model.maxRowLength());
}

} // namespace kiln
