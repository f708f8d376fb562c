// Reads padded tensors, named as the model's `forward` in `transformers` has them.
#pragma once

#include "runtime/engine/Examples.h"

namespace kiln {

class LoadedModel;
class TensorSet;

constexpr std::array<std::string_view, 3> labelTensorNames = {"labels", "start_positions",
                                                              "end_positions"};

/// The tensors that describe tokens.
class PaddedBatch {
public:
  /// `inputs` and `model` must outlive the batch. `source` names them in errors.
  PaddedBatch(const TensorSet &inputs, std::string source, const LoadedModel &model);

  /// A row's real tokens, of which there may be none. Throws for a row that the model cannot take.
  Sequence row(size_t index) const;

  /// Rows and columns.
  std::vector<int64_t> shape;

private:
  void checkNames() const;
  /// Empty if there is no such tensor. A tensor of one row serves every row.
  std::vector<int32_t> valuesOf(std::string_view name, size_t index) const;
  Sequence unpad(size_t index) const;
  void checkLength(size_t length) const;

  const TensorSet &inputs;
  std::string source;
  const LoadedModel &model;
};

bool holdsLabels(const TensorSet &inputs);

/// A checked example for each row that has a token, labelled as the model's task asks. `source`
/// names them in errors.
std::vector<Example> readLabelledTensors(const TensorSet &inputs, const std::string &source,
                                         const LoadedModel &model);

} // namespace kiln
