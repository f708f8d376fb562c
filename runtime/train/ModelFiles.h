// Moves a device's weights and moments to and from the files of a Hugging Face folder.
#pragma once

#include "runtime/checkpoint/Tensor.h"
#include "runtime/pef/Program.h"
#include "runtime/text/Tokenizer.h"

#include <filesystem>

namespace kiln {

class Artifact;
class Device;
class LoadedModel;

/// Tensors go straight between the device's memory and the disk.
class ModelFiles {
public:
  static constexpr const char *weightsName = "model.safetensors";

  /// The arguments must outlive this.
  ModelFiles(const Artifact &artifact, LoadedModel &model);

  /// Writes config.json, the tokenizer and, last, the weights, which must be finite.
  void saveModel(const std::filesystem::path &folder) const;
  void saveMoments(const std::filesystem::path &folder) const;

  void loadModel(const std::filesystem::path &folder) const;
  void loadMoments(const std::filesystem::path &folder) const;

  /// About how much each `save` writes.
  uint64_t modelBytes() const;
  uint64_t momentBytes() const;

private:
  Device &device;
  std::string config;
  std::vector<TokenizerFile> tokenizer;
};

/// A view of each parameter's `buffer`, named `prefix` + its name. Frozen ones may have none.
std::vector<Tensor> parameterTensors(Device &device, int32_t pef::ParameterT::*buffer,
                                     std::string_view prefix);

} // namespace kiln
