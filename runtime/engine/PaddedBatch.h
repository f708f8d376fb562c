// Reads padded input tensors, named like the arguments of the model's `forward` in `transformers`.
#pragma once

#include "runtime/engine/Examples.h"

namespace kiln {

class LoadedModel;
class TensorSet;

constexpr std::array<std::string_view, 3> labelTensorNames = {"labels", "start_positions",
                                                              "end_positions"};

/// A batch of padded inputs, without the labels.
class PaddedBatch {
public:
  /// `inputs` and `model` must outlive the batch. `source` names them in errors.
  PaddedBatch(const TensorSet &inputs, std::string source, const LoadedModel &model);

  /// A row's unmasked tokens, possibly none. Throws for a row that the model cannot take.
  Sequence row(size_t index) const;

  /// Rows and columns.
  std::vector<int64_t> shape;

private:
  void checkNames() const;
  /// Empty if there is no such tensor. A tensor with one row is broadcast to every row.
  std::vector<int32_t> valuesOf(std::string_view name, size_t index) const;
  Sequence unpad(size_t index) const;
  void checkLength(size_t length) const;

  const TensorSet &inputs;
  std::string source;
  const LoadedModel &model;
};

bool holdsLabels(const TensorSet &inputs);

/// Returns a checked example for each row that has a token, with the labels that the model's task
/// needs. `source` names the inputs in errors.
std::vector<Example> readLabelledTensors(const TensorSet &inputs, const std::string &source,
                                         const LoadedModel &model);

} // namespace kiln
