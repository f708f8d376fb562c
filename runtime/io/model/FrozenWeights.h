// The weights that a program under LoRA holds only packed or rounded, and so cannot give back.
#pragma once

#include "runtime/device/ParameterSource.h"
#include "runtime/io/model/StoredTensors.h"

namespace kiln {

/// The Lora table's `frozen_checksum` for these values of the program's parameters.
uint64_t hashFrozenWeights(const pef::ProgramT &program, ParameterSource &source, ThreadPool &pool);

/// Reads them again from the base model's checkpoint.
class FrozenWeights : public ParameterSource {
public:
  /// Throws unless the checkpoint has the values that `lora` identifies.
  FrozenWeights(const pef::ProgramT &program, const pef::LoraT &lora, HubOptions hub,
                ThreadPool &pool);

  void read(const pef::ParameterT &parameter, std::span<float> elements, ThreadPool &pool) override;

private:
  std::string name;
  StoredTensors stored;
};

} // namespace kiln
