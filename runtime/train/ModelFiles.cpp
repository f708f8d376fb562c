// Every tensor is row-major fp32 on both sides, so only loading the weights needs generated code.
#include "runtime/train/ModelFiles.h"

#include "runtime/base/Error.h"
#include "runtime/base/Json.h"
#include "runtime/checkpoint/CheckpointParameters.h"
#include "runtime/checkpoint/ConfigMatch.h"
#include "runtime/checkpoint/LabelNames.h"
#include "runtime/checkpoint/SafetensorsWriter.h"
#include "runtime/tasks/LoadedModel.h"
#include "runtime/train/Step.h"

namespace kiln {

static constexpr const char *momentsName = "optimizer.safetensors";

std::vector<Tensor> parameterTensors(Device &device, int32_t pef::ParameterT::*buffer,
                                     std::string_view prefix) {
  std::vector<Tensor> tensors;
  for (const auto &parameter : device.program().parameters)
    if (int32_t index = *parameter.*buffer; index >= 0)
      tensors.push_back({std::string(prefix) + parameter->name, DataType::F32, parameter->shape,
                         std::as_bytes(device.elements(*parameter, index))});
  return tensors;
}

static std::vector<Tensor> masterTensors(Device &device) {
  return parameterTensors(device, &pef::ParameterT::master, "");
}

static std::vector<Tensor> momentTensors(Device &device) {
  std::vector<Tensor> tensors =
      parameterTensors(device, &pef::ParameterT::first_moment, "first_moment.");
  std::ranges::move(parameterTensors(device, &pef::ParameterT::second_moment, "second_moment."),
                    std::back_inserter(tensors));
  return tensors;
}

static uint64_t bytesIn(std::span<const Tensor> tensors) {
  uint64_t bytes = 0;
  for (const Tensor &tensor : tensors)
    bytes += tensor.bytes.size();
  return bytes;
}

static std::string trainedConfig(const Artifact &artifact, const Classes &classes) {
  Json config = parseJson(artifact.file("config.json").value_or("null"), "the artifact's config");
  if (!config.is_object())
    throw badInput("'{}' holds no config.json to save with the model; compile it again",
                   artifact.path().string());
  config["architectures"] = {artifact.program().model->architecture};
  config["model_type"] = artifact.program().model->family;
  if (!classes.names.empty())
    writeLabelNames(config, classes.names);
  config["dtype"] = "float32";
  // The name that version 4 of `transformers` had for it.
  config.erase("torch_dtype");
  return config.dump(2) + "\n";
}

ModelFiles::ModelFiles(const Artifact &artifact, LoadedModel &model)
    : device(model.device()), config(trainedConfig(artifact, model.classes())),
      tokenizer(model.tokenizerFiles()) {}

uint64_t ModelFiles::modelBytes() const {
  uint64_t bytes = config.size() + bytesIn(masterTensors(device));
  for (const TokenizerFile &file : tokenizer)
    bytes += file.contents.size();
  return bytes;
}

uint64_t ModelFiles::momentBytes() const { return bytesIn(momentTensors(device)); }

/// Another model's tokenizer.json would win over this one's vocab.txt.
static void removeTokenizerFiles(const std::filesystem::path &folder,
                                 std::span<const TokenizerFile> kept) {
  collectTokenizerFiles([&](std::string_view name) -> std::optional<std::string> {
    if (std::ranges::count(kept, name, &TokenizerFile::name) > 0)
      return "";
    std::error_code ignored;
    std::filesystem::remove(folder / name, ignored);
    return std::nullopt;
  });
}

void ModelFiles::saveModel(const std::filesystem::path &folder) const {
  for (const auto &parameter : device.program().parameters)
    if (!allFinite(device.elements(*parameter, parameter->master)))
      throw badInput("'{}' holds values that are not finite, so the model is not saved; lower "
                     "--learning_rate or raise --adam_epsilon",
                     parameter->name);
  // The large file is the one that may not fit, so it is complete before anything is replaced.
  std::vector<Tensor> tensors = masterTensors(device);
  SafetensorsWriter weights(folder / weightsName, tensors);
  for (const Tensor &tensor : tensors)
    weights.write(tensor.bytes);
  writeFile(folder / "config.json", config);
  if (!tokenizer.empty())
    removeTokenizerFiles(folder, tokenizer);
  for (const TokenizerFile &file : tokenizer)
    writeFile(folder / file.name, file.contents);
  weights.commit();
}

void ModelFiles::saveMoments(const std::filesystem::path &folder) const {
  writeSafetensors(folder / momentsName, momentTensors(device));
}

void ModelFiles::loadModel(const std::filesystem::path &folder) const {
  ModelFolder checkpoint = ModelFolder::open(folder.string(), {});
  requireMatchingConfig(device.program(), checkpoint);
  CheckpointParameters parameters(device.program(), checkpoint, {});
  device.bind(parameters);
}

void ModelFiles::loadMoments(const std::filesystem::path &folder) const {
  SafetensorsFile file(folder / momentsName, "optimizer state");
  std::vector<Tensor> moments = momentTensors(device);
  auto mismatch = [&](std::string_view what) {
    return badInput("'{}' does not suit this artifact: {}. Resume with the artifact that it was "
                    "trained with, or with one that freezes the same modules",
                    (folder / momentsName).string(), what);
  };
  for (const Tensor &moment : moments) {
    const Tensor *stored = file.find(moment.name);
    if (!stored || stored->type != moment.type || stored->shape != moment.shape)
      throw mismatch(fmt::format("it has no F32 {} '{}'", shapeText(moment.shape), moment.name));
    // The tensor is a view of the device's own memory.
    file.file().copyOut(stored->bytes, const_cast<std::byte *>(moment.bytes.data()));
  }
  if (file.tensors().size() != moments.size())
    throw mismatch("it has moments of further parameters");
}

} // namespace kiln
