// Reads a PEFT LoRA adapter: its config, and the changes that it makes to the base model's tensors.
#pragma once

#include "runtime/device/ThreadPool.h"
#include "runtime/io/checkpoint/Checkpoint.h"
#include "runtime/io/config/ConfigObject.h"

namespace kiln {

/// What an adapter does to one tensor W. Absent parts are null.
struct TensorChange {
  /// Replaces the base model's W, as for `modules_to_save`.
  const Tensor *replacement = nullptr;
  /// W += scale · B·A, or for an embedding its transpose.
  const Tensor *a = nullptr, *b = nullptr;
  bool isEmbedding = false;
  /// DoRA then rescales the weights of each output to this norm.
  const Tensor *magnitude = nullptr;
  /// W += scale · addend, for `lora_bias`.
  const Tensor *addend = nullptr;
  double scale = 0;

  /// Whether the update has the shape of W.
  bool fits(std::span<const int64_t> shape) const;
  /// Adds the update to the elements of W.
  void merge(std::span<float> elements, ThreadPool &pool) const;
};

class Adapter {
public:
  /// Throws if the stored tensors contradict the config, since PEFT would not apply them.
  Adapter(const RepositoryFiles &directory, const ConfigObject &config);

  /// Keyed by the name of W in the base model.
  const std::map<std::string, TensorChange> &changes() const { return changesByName; }

private:
  void add(std::string name, const Tensor &tensor);

  Checkpoint stored;
  std::map<std::string, TensorChange> changesByName;
};

} // namespace kiln
