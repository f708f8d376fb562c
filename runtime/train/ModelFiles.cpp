// Every tensor is row-major fp32 on both sides, so only loading the weights needs generated code.
#include "runtime/train/ModelFiles.h"

#include "runtime/base/Error.h"
#include "runtime/base/Json.h"
#include "runtime/base/OutputFile.h"
#include "runtime/base/SplitMix.h"
#include "runtime/io/checkpoint/LabelNames.h"
#include "runtime/io/checkpoint/SafetensorsWriter.h"
#include "runtime/io/model/Binding.h"
#include "runtime/io/model/CheckpointParameters.h"
#include "runtime/io/model/SentenceModules.h"
#include "runtime/pef/Checksum.h"
#include "runtime/tasks/LoadedModel.h"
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
    Team &team, ParameterRole role, SafetensorsWriter &file,
    const std::function<void(const pef::ParameterT &, std::span<float>)> &inspect) {
  for (const auto &parameter : team.program().parameters)
    if (*parameter.*role >= 0)
      readWhole(team, *parameter, role, [&](std::span<float> piece) {
        if (inspect)
          inspect(*parameter, piece);
        file.write(std::as_bytes(piece));
      });
}

static std::vector<std::string> storedNamesOf(const pef::ParameterT &parameter) {
  return parameter.stored_names.empty() ? std::vector{parameter.name} : parameter.stored_names;
}

/// The tensors of the saved model, under the names that `save_pretrained` writes.
static std::vector<Tensor> modelTensors(const Team &team, const Companions &companions) {
  std::vector<Tensor> tensors;
  for (const auto &parameter : team.program().parameters)
    for (const std::string &name : storedNamesOf(*parameter))
      tensors.push_back({name, DataType::F32, parameter->shape});
  for (const FloatTensor &tensor : companions.tensors)
    tensors.push_back(tensor.view());
  return tensors;
}

static std::vector<Tensor> momentTensors(const Team &team) {
  std::vector<Tensor> tensors;
  for (auto [role, prefix] : moments)
    std::ranges::move(describeParameters(team.program(), role, prefix),
                      std::back_inserter(tensors));
  return tensors;
}

static uint64_t bytesIn(std::span<const Tensor> tensors) {
  uint64_t bytes = 0;
  for (const Tensor &tensor : tensors)
    bytes += *pef::elementCount(tensor.shape) * sizeof(float);
  return bytes;
}

/// A bound checkpoint's own config agrees with the artifact's in all that shapes the code.
static Json chooseConfig(const Artifact &artifact, const LoadedModel &model) {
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

static std::string trainedConfig(const Artifact &artifact, const LoadedModel &model) {
  Json config = chooseConfig(artifact, model);
  const Classes &classes = model.classes();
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
    : team(model.team()), config(trainedConfig(artifact, model)), tokenizer(model.tokenizerFiles()),
      companions(model.checkpoint() ? Companions::collect(*model.checkpoint(), team.program())
                                    : Companions::load(artifact)) {
  if (model.feed().signals())
    tokenizer = collectProcessorFiles(model.processorFiles());
}

std::string ModelFiles::hashWeights() const {
  // A sum depends neither on the order of the parameters nor on how they are cut into pieces.
  uint64_t sum = 0;
  for (const auto &parameter : team.program().parameters) {
    uint64_t position = pef::checksum(std::as_bytes(std::span(parameter->name)));
    readWhole(team, *parameter, &pef::ParameterT::master, [&](std::span<float> piece) {
      for (float element : piece)
        sum += splitMix(std::bit_cast<uint32_t>(element), position++);
    });
  }
  return fmt::format("{:016x}", sum);
}

uint64_t ModelFiles::modelBytes() const {
  uint64_t bytes = config.size() + bytesIn(modelTensors(team, companions));
  for (const auto &[path, contents] : companions.files)
    bytes += contents.size();
  for (const TokenizerFile &file : tokenizer)
    bytes += file.contents.size();
  return bytes;
}

uint64_t ModelFiles::momentBytes() const { return bytesIn(momentTensors(team)); }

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

/// Any of these, left by another model, would change what the directory computes.
static void removeWrapperConfigs(const std::filesystem::path &folder) {
  std::error_code ignored;
  for (const char *name :
       {"adapter_config.json", "modules.json", sentenceModelConfigName, transformerConfigName})
    std::filesystem::remove(folder / name, ignored);
}

void ModelFiles::writeWeights(SafetensorsWriter &file) const {
  for (const auto &parameter : team.program().parameters)
    for (const std::string &name : storedNamesOf(*parameter))
      readWhole(team, *parameter, &pef::ParameterT::master, [&](std::span<float> piece) {
        if (!allFinite(piece))
          throw badInput("'{}' holds values that are not finite, so the model is not saved; lower "
                         "--learning_rate or raise --adam_epsilon",
                         name);
        file.write(std::as_bytes(piece));
      });
  for (const FloatTensor &tensor : companions.tensors)
    file.write(tensor.view().bytes);
}

void ModelFiles::saveModel(const std::filesystem::path &folder) const {
  // The large file is the one that may not fit, so it is complete before anything is replaced.
  SafetensorsWriter weights(folder / weightsName, modelTensors(team, companions));
  writeWeights(weights);
  writeFile(folder / "config.json", config);
  if (!tokenizer.empty())
    removeTokenizerFiles(folder, tokenizer);
  for (const TokenizerFile &file : tokenizer)
    writeFile(folder / file.name, file.contents);
  removeWrapperConfigs(folder);
  for (const auto &[path, contents] : companions.files)
    writeFile(folder / path, contents);
  weights.commit();
}

void ModelFiles::saveMoments(const std::filesystem::path &folder) const {
  SafetensorsWriter file(folder / momentsName, momentTensors(team));
  for (auto [role, prefix] : moments)
    writeParameters(team, role, file);
  file.commit();
}

void ModelFiles::loadModel(const std::filesystem::path &folder) const {
  ModelDirectory checkpoint = ModelDirectory::open(folder.string(), {});
  bindDescription(team.program(), checkpoint);
  CheckpointParameters parameters(team.program(), checkpoint, {});
  team.bind(parameters);
}

void ModelFiles::loadMoments(const std::filesystem::path &folder) const {
  SafetensorsFile file(folder / momentsName, "optimizer state");
  auto mismatch = [&](std::string_view what) {
    return badInput("'{}' does not suit this artifact: {}. Resume with the artifact that it was "
                    "trained with, or with one that freezes the same modules",
                    (folder / momentsName).string(), what);
  };
  for (auto [role, prefix] : moments)
    for (const auto &parameter : team.program().parameters) {
      if (*parameter.*role < 0)
        continue;
      std::string name = std::string(prefix) + parameter->name;
      const Tensor *stored = file.find(name);
      if (!stored || stored->type != DataType::F32 || stored->shape != parameter->shape)
        throw mismatch(fmt::format("it has no F32 {} '{}'", shapeText(parameter->shape), name));
      writeWhole(team, *parameter, role, [&](std::span<float> piece, size_t first) {
        file.file().copyOut(stored->bytes.subspan(first * sizeof(float), piece.size_bytes()),
                            std::as_writable_bytes(piece).data());
      });
    }
  if (file.tensors().size() != momentTensors(team).size())
    throw mismatch("it has moments of further parameters");
}

} // namespace kiln
