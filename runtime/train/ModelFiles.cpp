// Every tensor is row-major fp32 on both sides, so only loading the weights needs generated code.
#include "runtime/train/ModelFiles.h"

#include "runtime/base/Error.h"
#include "runtime/base/Json.h"
#include "runtime/base/OutputFile.h"
#include "runtime/base/SplitMix.h"
#include "runtime/io/checkpoint/LabelNames.h"
#include "runtime/io/checkpoint/Safetensors.h"
#include "runtime/io/model/Binding.h"
#include "runtime/io/model/CheckpointParameters.h"
#include "runtime/io/model/SentenceModules.h"
#include "runtime/pef/Checksum.h"
#include "runtime/tasks/TaskModel.h"
#include "runtime/train/Step.h"

namespace kiln {

static constexpr const char *momentsName = "optimizer.safetensors";

static constexpr std::pair<ParameterRole, std::string_view> moments[] = {
    {&pef::ParameterT::first_moment, "first_moment."},
    {&pef::ParameterT::second_moment, "second_moment."}};

std::vector<Tensor> describeParameters(const pef::ProgramT &program, ParameterRole role,
                                       std::string_view prefix) {
  std::vector<Tensor> tensors;
  for (const auto &parameter : program.parameters)
    if (*parameter.*role >= 0)
      tensors.push_back({std::string(prefix) + parameter->name, DataType::F32, parameter->shape});
  return tensors;
}

void writeParameters(
    DeviceMesh &mesh, ParameterRole role, SafetensorsWriter &file,
    const std::function<void(const pef::ParameterT &, std::span<float>)> &inspect) {
  for (const auto &parameter : mesh.program().parameters)
    if (*parameter.*role >= 0)
      readFullTensor(mesh, *parameter, role, [&](std::span<float> chunk) {
        if (inspect)
          inspect(*parameter, chunk);
        file.write(std::as_bytes(chunk));
      });
}

static std::vector<std::string> storedNamesOf(const pef::ParameterT &parameter) {
  return parameter.stored_names.empty() ? std::vector{parameter.name} : parameter.stored_names;
}

/// The tensors of the saved model, under the names that `save_pretrained` writes.
static std::vector<Tensor> modelTensors(const DeviceMesh &mesh,
                                        const SentenceTransformerFiles &sentenceFiles) {
  std::vector<Tensor> tensors;
  for (const auto &parameter : mesh.program().parameters)
    for (const std::string &name : storedNamesOf(*parameter))
      tensors.push_back({name, DataType::F32, parameter->shape});
  for (const FloatTensor &tensor : sentenceFiles.tensors)
    tensors.push_back(tensor.view());
  return tensors;
}

static std::vector<Tensor> momentTensors(const DeviceMesh &mesh) {
  std::vector<Tensor> tensors;
  for (auto [role, prefix] : moments)
    std::ranges::move(describeParameters(mesh.program(), role, prefix),
                      std::back_inserter(tensors));
  return tensors;
}

static uint64_t bytesIn(std::span<const Tensor> tensors) {
  uint64_t bytes = 0;
  for (const Tensor &tensor : tensors)
    bytes += *pef::elementCount(tensor.shape) * sizeof(float);
  return bytes;
}

/// Prefers a bound checkpoint's own config, which matches the artifact's in everything that affects
/// the code.
static Json chooseConfig(const Artifact &artifact, const TaskModel &model) {
  Json compiled = parseJson(artifact.file("config.json").value_or("null"), "the artifact's config");
  if (!compiled.is_object())
    throw badInput("'{}' holds no config.json to save with the model; compile it again",
                   artifact.path().string());
  if (!model.checkpoint())
    return compiled;
  Json bound = readBoundConfig(artifact.program(), *model.checkpoint()).json();
  for (const char *key : {"problem_type", "tie_word_embeddings"})
    if (bound.erase(key); compiled.contains(key))
      bound[key] = compiled[key];
  return bound;
}

static std::string trainedConfig(const Artifact &artifact, const TaskModel &model) {
  Json config = chooseConfig(artifact, model);
  const Classes &classes = model.classes();
  config["architectures"] = {artifact.program().model->architecture};
  config["model_type"] = artifact.program().model->family;
  if (!classes.names.empty())
    writeLabelNames(config, classes.names);
  config["dtype"] = "float32";
  // This is the name of `dtype` in version 4 of `transformers`.
  config.erase("torch_dtype");
  return config.dump(2) + "\n";
}

ModelFiles::ModelFiles(const Artifact &artifact, TaskModel &model)
    : mesh(model.mesh()), config(trainedConfig(artifact, model)), tokenizer(model.tokenizerFiles()),
      sentenceFiles(model.checkpoint()
                        ? SentenceTransformerFiles::collect(*model.checkpoint(), mesh.program())
                        : SentenceTransformerFiles::load(artifact)) {
  if (model.feed().signals())
    tokenizer = collectProcessorFiles(model.processorFiles());
}

std::string ModelFiles::hashWeights() const {
  // The hash is a sum, so it depends neither on the order of the parameters nor on the chunking.
  uint64_t sum = 0;
  for (const auto &parameter : mesh.program().parameters) {
    uint64_t position = pef::checksum(std::as_bytes(std::span(parameter->name)));
    readFullTensor(mesh, *parameter, &pef::ParameterT::master, [&](std::span<float> chunk) {
      for (float element : chunk)
        sum += splitMix(std::bit_cast<uint32_t>(element), position++);
    });
  }
  return fmt::format("{:016x}", sum);
}

uint64_t ModelFiles::modelBytes() const {
  uint64_t bytes = config.size() + bytesIn(modelTensors(mesh, sentenceFiles));
  for (const auto &[path, contents] : sentenceFiles.files)
    bytes += contents.size();
  for (const TokenizerFile &file : tokenizer)
    bytes += file.contents.size();
  return bytes;
}

uint64_t ModelFiles::momentBytes() const { return bytesIn(momentTensors(mesh)); }

/// A tokenizer.json left by another model would take precedence over this model's vocab.txt.
static void removeTokenizerFiles(const std::filesystem::path &directory,
                                 std::span<const TokenizerFile> kept) {
  collectTokenizerFiles([&](std::string_view name) -> std::optional<std::string> {
    if (std::ranges::count(kept, name, &TokenizerFile::name) > 0)
      return "";
    std::error_code ignored;
    std::filesystem::remove(directory / name, ignored);
    return std::nullopt;
  });
}

/// Any of these, left by another model, would change what the directory computes.
static void removeWrapperConfigs(const std::filesystem::path &directory) {
  std::error_code ignored;
  for (const char *name :
       {"adapter_config.json", "modules.json", sentenceModelConfigName, transformerConfigName})
    std::filesystem::remove(directory / name, ignored);
}

void ModelFiles::writeWeights(SafetensorsWriter &file) const {
  for (const auto &parameter : mesh.program().parameters)
    for (const std::string &name : storedNamesOf(*parameter))
      readFullTensor(mesh, *parameter, &pef::ParameterT::master, [&](std::span<float> chunk) {
        if (!allFinite(chunk))
          throw badInput("'{}' holds values that are not finite, so the model is not saved; lower "
                         "--learning_rate or raise --adam_epsilon",
                         name);
        file.write(std::as_bytes(chunk));
      });
  for (const FloatTensor &tensor : sentenceFiles.tensors)
    file.write(tensor.view().bytes);
}

void ModelFiles::saveModel(const std::filesystem::path &directory) const {
  // The weights are the file most likely to fill the disk, so they are fully written before
  // anything is replaced.
  SafetensorsWriter weights(directory / weightsName, modelTensors(mesh, sentenceFiles));
  writeWeights(weights);
  writeFile(directory / "config.json", config);
  if (!tokenizer.empty())
    removeTokenizerFiles(directory, tokenizer);
  for (const TokenizerFile &file : tokenizer)
    writeFile(directory / file.name, file.contents);
  removeWrapperConfigs(directory);
  for (const auto &[path, contents] : sentenceFiles.files)
    writeFile(directory / path, contents);
  weights.commit();
}

void ModelFiles::saveMoments(const std::filesystem::path &directory) const {
  SafetensorsWriter file(directory / momentsName, momentTensors(mesh));
  for (auto [role, prefix] : moments)
    writeParameters(mesh, role, file);
  file.commit();
}

void ModelFiles::loadModel(const std::filesystem::path &directory) const {
  ModelDirectory checkpoint = ModelDirectory::open(directory.string(), {});
  bindDescription(mesh.program(), checkpoint);
  CheckpointParameters parameters(mesh.program(), checkpoint, {});
  mesh.bind(parameters);
}

void ModelFiles::loadMoments(const std::filesystem::path &directory) const {
  SafetensorsFile file(directory / momentsName, "optimizer state");
  auto mismatch = [&](std::string_view what) {
    return badInput("'{}' does not match this artifact: {}. Resume with the artifact that it was "
                    "trained with, or with one that freezes the same modules",
                    (directory / momentsName).string(), what);
  };
  for (auto [role, prefix] : moments)
    for (const auto &parameter : mesh.program().parameters) {
      if (*parameter.*role < 0)
        continue;
      std::string name = std::string(prefix) + parameter->name;
      const Tensor *stored = file.find(name);
      if (!stored || stored->type != DataType::F32 || stored->shape != parameter->shape)
        throw mismatch(fmt::format("it has no F32 {} '{}'", shapeText(parameter->shape), name));
      writeFullTensor(mesh, *parameter, role, [&](std::span<float> chunk, size_t first) {
        file.file().copyOut(stored->bytes.subspan(first * sizeof(float), chunk.size_bytes()),
                            std::as_writable_bytes(chunk).data());
      });
    }
  if (file.tensors().size() != momentTensors(mesh).size())
    throw mismatch("it has moments for additional parameters");
}

} // namespace kiln
