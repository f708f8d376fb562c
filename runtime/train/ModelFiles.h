// Saves and loads a mesh's weights and optimizer moments as a Hugging Face directory.
#pragma once

#include "runtime/io/checkpoint/Tensor.h"
#include "runtime/io/model/FrozenWeights.h"
#include "runtime/io/model/SentenceTransformerFiles.h"
#include "runtime/mesh/FullTensors.h"

#include <filesystem>

namespace kiln {

class TaskModel;
class SafetensorsWriter;

/// The files do not depend on the shape of the mesh.
class ModelFiles {
public:
  /// The arguments must outlive this.
  ModelFiles(const Artifact &artifact, TaskModel &model);

  /// Makes the result a whole model, with the adapter merged into its base model's checkpoint.
  void mergeInto(const HubOptions &hub);

  /// Writes config.json, the tokenizer, any modules of sentence-transformers and, last, the
  /// weights, which must be finite. Under LoRA it writes a PEFT adapter in place of the model.
  void saveModel(const std::filesystem::path &directory) const { save(directory, usualForm()); }
  /// The same, except that an adapter is merged if that was asked for.
  void saveResult(const std::filesystem::path &directory) const { save(directory, resultForm()); }
  void saveMoments(const std::filesystem::path &directory) const;

  void loadModel(const std::filesystem::path &directory) const;
  void loadMoments(const std::filesystem::path &directory) const;

  /// A hash of the current weights, which does not depend on the mesh.
  std::string hashWeights() const;

  /// The approximate number of bytes that `saveModel`, `saveResult` and `saveMoments` write.
  uint64_t modelBytes() const { return countBytes(usualForm()); }
  uint64_t resultBytes() const { return countBytes(resultForm()); }
  uint64_t momentBytes() const;

private:
  enum class Form { Model, Adapter };
  Form usualForm() const { return described.lora ? Form::Adapter : Form::Model; }
  Form resultForm() const { return frozen ? Form::Model : usualForm(); }

  /// A tensor of a weights file. Without a parameter, it is one of `sentenceFiles`.
  struct Entry {
    Tensor tensor;
    const pef::ParameterT *parameter;
  };
  /// By the files' paths within the directory.
  std::map<std::string, std::vector<Entry>> listWeights(Form form) const;
  std::vector<float> readMerged(const pef::ParameterT &parameter) const;
  void writeWeights(std::span<const Entry> entries, Form form, SafetensorsWriter &file) const;
  void save(const std::filesystem::path &directory, Form form) const;
  uint64_t countBytes(Form form) const;

  DeviceMesh &mesh;
  const pef::ModelT &described;
  std::unique_ptr<FrozenWeights> frozen;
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
