// Maps the labels of padded rows to the unmasked tokens, following the losses of `transformers`.
#include "runtime/base/Error.h"
#include "runtime/engine/LoadedModel.h"
#include "runtime/engine/PaddedBatch.h"
#include "runtime/io/checkpoint/Tensor.h"

#include <cmath>
#include <utility>

namespace kiln {
namespace {

class PaddedLabels {
public:
  PaddedLabels(const TensorSet &inputs, const std::string &source, const LoadedModel &model)
      : inputs(inputs), source(source), batch(inputs, source, model),
        compiled(*model.program().model), kind(compiled.label_kind),
        classes(pef::classCountOf(compiled)) {
    std::vector<int64_t> column = {batch.shape[0], 1}, list = {batch.shape[0]};
    std::vector<int64_t> table = {batch.shape[0], classes};
    if (kind == LabelKind::Token)
      tensors = {require("labels", batch.shape, batch.shape)};
    else if (kind == LabelKind::Class || (kind == LabelKind::Targets && classes == 1))
      tensors = {require("labels", list, column)};
    else if (kind == LabelKind::Targets)
      tensors = {require("labels", table, table)};
    else
      tensors = {require("start_positions", list, column), require("end_positions", list, column)};
    for (std::string_view name : labelTensorNames)
      if (const Tensor *tensor = inputs.find(name);
          tensor && std::ranges::count(tensors, tensor) == 0)
        throw badInput("'{}' has {}, which a model for {} does not take", source, name,
                       compiled.task);
  }

  std::vector<Example> read() {
    std::vector<Example> examples;
    bool anyLabel = false;
    for (int64_t index = 0; index < batch.shape[0]; ++index) {
      Example example{batch.row(index)};
      if (example.sequence.ids.empty())
        continue;
      if (kind == LabelKind::Targets)
        example.targets = targetsOf(index);
      else if (kind == LabelKind::Span)
        example.labels = spanOf(index, example.sequence.columns);
      else if (kind == LabelKind::Token)
        example.labels = classesOf(index, example.sequence.columns);
      else
        example.labels = classesOf(index, std::array{0});
      anyLabel |= kind == LabelKind::Targets ||
                  std::ranges::count(example.labels, ignoredLabel) < std::ssize(example.labels);
      examples.push_back(std::move(example));
    }
    if (!anyLabel)
      throw badInput("'{}' has no label on an unmasked token, so there is no loss", source);
    if (clamped > 0)
      warn(fmt::format("'{}': {} position(s) lie outside the row; one before it counts as 0, and "
                       "one past it is ignored",
                       source, clamped));
    return examples;
  }

private:
  const Tensor *require(std::string_view name, const std::vector<int64_t> &shape,
                        const std::vector<int64_t> &otherShape) const {
    const Tensor *tensor = inputs.find(name);
    if (!tensor)
      throw badInput("'{}' has no tensor {}, which the loss of {} needs", source, name,
                     compiled.task);
    if (tensor->shape != shape && tensor->shape != otherShape)
      throw badInput("'{}': {} has the shape {}, but must have {}", source, name,
                     shapeText(tensor->shape), shapeText(shape));
    return tensor;
  }

  std::vector<int64_t> valuesOf(const Tensor &tensor, size_t row) const {
    std::vector<int64_t> values(tensor.elementCount() / batch.shape[0]);
    try {
      tensor.read(values, row * values.size());
    } catch (const Error &error) {
      throw badInput("'{}', row {}: {}", source, row, error.what());
    }
    return values;
  }

  std::vector<float> targetsOf(size_t row) const {
    std::vector<float> targets(classes);
    tensors.front()->read(targets, row * classes);
    if (!std::ranges::all_of(targets, [](float target) { return std::isfinite(target); }))
      throw badInput("'{}', row {}: labels holds a value that is not a finite number", source, row);
    return targets;
  }

  std::vector<int32_t> spanOf(size_t row, std::span<const int32_t> columns) {
    std::vector<int32_t> labels;
    for (const Tensor *tensor : tensors) {
      int64_t given = valuesOf(*tensor, row).front(), column = std::max<int64_t>(given, 0);
      bool ignored = column >= batch.shape[1];
      clamped += ignored || given < 0;
      auto token = std::ranges::find(columns, column);
      if (!ignored && token == columns.end())
        throw badInput("'{}', row {}: {} holds {}, a position that attention_mask hides", source,
                       row, tensor->name, given);
      labels.push_back(ignored ? ignoredLabel : static_cast<int32_t>(token - columns.begin()));
    }
    return labels;
  }

  std::vector<int32_t> classesOf(size_t row, std::span<const int32_t> columns) const {
    std::vector<int64_t> given = valuesOf(*tensors.front(), row);
    for (int64_t label : given)
      if (label != ignoredLabel && (label < 0 || label >= classes))
        throw badInput("'{}', row {}: labels holds {}, which is out of range: labels are 0 to {}, "
                       "or {} to be ignored",
                       source, row, label, classes - 1, ignoredLabel);
    if (compiled.shifts_labels) {
      given.erase(given.begin());
      given.push_back(ignoredLabel);
    }
    std::vector<int32_t> labels;
    for (int32_t column : columns)
      labels.push_back(static_cast<int32_t>(std::exchange(given[column], ignoredLabel)));
    if (auto rest =
            std::ranges::find_if(given, [](int64_t label) { return label != ignoredLabel; });
        rest != given.end())
      throw badInput("'{}', row {}: labels holds {} in column {}, which a masked position would "
                     "predict; set it to {}",
                     source, row, *rest, rest - given.begin() + compiled.shifts_labels,
                     ignoredLabel);
    return labels;
  }

  const TensorSet &inputs;
  const std::string &source;
  PaddedBatch batch;
  const pef::ModelT &compiled;
  LabelKind kind;
  int64_t classes;
  std::vector<const Tensor *> tensors;
  uint64_t clamped = 0;
};

} // namespace

bool holdsLabels(const TensorSet &inputs) {
  return std::ranges::any_of(labelTensorNames, [&](auto name) { return inputs.find(name); });
}

std::vector<Example> readLabelledTensors(const TensorSet &inputs, const std::string &source,
                                         const LoadedModel &model) {
  if (pef::takesLossGradient(model.program()))
    throw badInput("this artifact's loss compares several texts, which tensors cannot express; "
                   "train it on a --train_file, or in PyTorch through `kiln.optimize`");
  return PaddedLabels(inputs, source, model).read();
}

} // namespace kiln
