// Saves and loads a mesh's weights and optimizer moments as a Hugging Face directory.
#pragma once

#include "runtime/io/checkpoint/Tensor.h"
#include "runtime/io/model/SentenceTransformerFiles.h"
#include "runtime/mesh/FullTensors.h"

#include <filesystem>

namespace kiln {

class TaskModel;
class SafetensorsWriter;

/// The files do not depend on the shape of the mesh.
class ModelFiles {
public:
  static constexpr const char *weightsName = "model.safetensors";

  /// The arguments must outlive this.
  ModelFiles(const Artifact &artifact, TaskModel &model);

  /// Writes config.json, the tokenizer, any modules of sentence-transformers and, last, the
  /// weights, which must be finite.
  void saveModel(const std::filesystem::path &directory) const;
  void saveMoments(const std::filesystem::path &directory) const;

  void loadModel(const std::filesystem::path &directory) const;
  void loadMoments(const std::filesystem::path &directory) const;

  /// A hash of the current weights, which does not depend on the mesh.
  std::string hashWeights() const;

  /// The approximate number of bytes that `saveModel` and `saveMoments` write.
  uint64_t modelBytes() const;
  uint64_t momentBytes() const;

private:
  void writeWeights(SafetensorsWriter &file) const;

  DeviceMesh &mesh;
  std::string config;
  std::vector<TokenizerFile> tokenizer;
  SentenceTransformerFiles sentenceFiles;
};

/// The name, type and shape of each parameter's tensor for `role`, with `prefix` before the name.
/// Frozen parameters may have none.
std::vector<Tensor> describeParameters(const pef::ProgramT &program, ParameterRole role,
                                       std::string_view prefix);

/// Writes those tensors' elements. `inspect` sees each chunk first, and may change it.
void writeParameters(
    DeviceMesh &mesh, ParameterRole role, SafetensorsWriter &file,
    const std::function<void(const pef::ParameterT &, std::span<float>)> &inspect = nullptr);

} // namespace kiln
