// Every tensor is row-major fp32 on both sides, so only loading the weights needs generated code.
#include "runtime/train/ModelFiles.h"

#include "runtime/base/Error.h"
#include "runtime/base/Json.h"
#include "runtime/base/OutputFile.h"
#include "runtime/base/SplitMix.h"
#include "runtime/io/checkpoint/LabelNames.h"
#include "runtime/io/checkpoint/Safetensors.h"
#include "runtime/io/hub/HubCache.h"
#include "runtime/io/model/Binding.h"
#include "runtime/io/model/CheckpointParameters.h"
#include "runtime/io/model/SentenceModules.h"
#include "runtime/pef/Checksum.h"
#include "runtime/tasks/TaskModel.h"
#include "runtime/train/AdapterConfig.h"
#include "runtime/train/Step.h"

namespace kiln {

static constexpr const char *weightsName = "model.safetensors";
static constexpr const char *adapterWeightsName = "adapter_model.safetensors";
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
    : mesh(model.mesh()), described(model.description()), config(trainedConfig(artifact, model)),
      tokenizer(model.tokenizerFiles()),
      sentenceFiles(model.checkpoint()
                        ? SentenceTransformerFiles::collect(*model.checkpoint(), mesh.program())
                        : SentenceTransformerFiles::load(artifact)) {
  if (model.feed().signals())
    tokenizer = collectProcessorFiles(model.processorFiles());
  if (described.embedding)
    sentenceFiles.describeEmbedder(*described.embedding, model.plainForward().outputWidth(),
                                   model.maxSeqLength());
}

void ModelFiles::mergeInto(const HubOptions &hub) {
  frozen =
      std::make_unique<FrozenWeights>(mesh.program(), *described.lora, hub, mesh.device().pool());
}

std::string ModelFiles::hashWeights() const {
  // The hash is a sum, so it depends neither on the order of the parameters nor on the chunking.
  uint64_t sum = described.lora ? described.lora->frozen_checksum : 0;
  for (const auto &parameter : mesh.program().parameters) {
    if (parameter->master < 0)
      continue;
    uint64_t position = pef::checksum(std::as_bytes(std::span(parameter->name)));
    readFullTensor(mesh, *parameter, &pef::ParameterT::master, [&](std::span<float> chunk) {
      for (float element : chunk)
        sum += splitMix(std::bit_cast<uint32_t>(element), position++);
    });
  }
  return fmt::format("{:016x}", sum);
}

std::map<std::string, std::vector<ModelFiles::Entry>> ModelFiles::listWeights(Form form) const {
  std::map<std::string, std::vector<Entry>> files;
  for (const auto &parameter : mesh.program().parameters) {
    auto add = [&](const std::string &file, const std::string &name) {
      files[file].push_back({{name, DataType::F32, parameter->shape}, parameter.get()});
    };
    const std::string &name = parameter->name;
    if (size_t slash = name.rfind('/'); slash != std::string::npos) {
      if (!isSafeRelativePath(name))
        throw badInput("the artifact names a module outside the model's directory");
      add(name.substr(0, slash + 1) + weightsName, name.substr(slash + 1));
    } else if (form == Form::Adapter) {
      if (pef::isInAdapter(name, *described.lora))
        add(adapterWeightsName, "base_model.model." + name);
    } else if (!pef::isLoraFactor(name)) {
      for (const std::string &stored : storedNamesOf(*parameter))
        add(weightsName, stored);
    }
  }
  for (size_t i = 0; form == Form::Model && i < sentenceFiles.tensors.size(); ++i)
    files[weightsName].push_back({sentenceFiles.tensors[i].view(), nullptr});
  return files;
}

uint64_t ModelFiles::countBytes(Form form) const {
  uint64_t bytes = config.size();
  for (const auto &[path, entries] : listWeights(form))
    for (const Entry &entry : entries)
      bytes += bytesIn({&entry.tensor, 1});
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

static FloatTensor readMaster(DeviceMesh &mesh, const pef::ParameterT &parameter) {
  FloatTensor tensor{parameter.name, parameter.shape};
  readFullTensor(mesh, parameter, &pef::ParameterT::master, [&](std::span<float> chunk) {
    tensor.elements.insert(tensor.elements.end(), chunk.begin(), chunk.end());
  });
  return tensor;
}

std::vector<float> ModelFiles::readMerged(const pef::ParameterT &parameter) const {
  ThreadPool &pool = mesh.device().pool();
  std::vector<float> elements(*pef::elementCount(parameter.shape));
  if (parameter.master >= 0)
    elements = readMaster(mesh, parameter).elements;
  else
    frozen->read(parameter, elements, pool);
  for (const auto &module : described.lora->modules) {
    if (parameter.name != module->path + ".weight")
      continue;
    auto readFactor = [&](const char *name) {
      const auto *factor = pef::findNamed(mesh.program().parameters, module->path + name);
      return factor && factor->master >= 0 ? readMaster(mesh, *factor) : FloatTensor{.shape = {0}};
    };
    FloatTensor down = readFactor(".lora_A.weight"), up = readFactor(".lora_B.weight");
    Tensor a = down.view(), b = up.view();
    TensorChange change{.a = &a, .b = &b, .scale = module->alpha / module->rank};
    if (a.shape.size() != 2 || !change.fits(parameter))
      throw badInput("the artifact's adapter does not fit '{}'; compile it again", parameter.name);
    change.merge(parameter, elements, pool);
  }
  return elements;
}

void ModelFiles::writeWeights(std::span<const Entry> entries, Form form,
                              SafetensorsWriter &file) const {
  for (const Entry &entry : entries) {
    auto write = [&](std::span<const float> chunk) {
      if (!allFinite(chunk))
        throw badInput("'{}' holds values that are not finite, so the model is not saved; lower "
                       "--learning_rate or raise --adam_epsilon",
                       entry.tensor.name);
      file.write(std::as_bytes(chunk));
    };
    if (!entry.parameter)
      file.write(entry.tensor.bytes);
    else if (described.lora && form == Form::Model)
      write(readMerged(*entry.parameter));
    else
      readFullTensor(mesh, *entry.parameter, &pef::ParameterT::master, write);
  }
}

void ModelFiles::save(const std::filesystem::path &directory, Form form) const {
  // The weights are the files most likely to fill the disk, so they are fully written before
  // anything is replaced.
  std::deque<SafetensorsWriter> weights;
  for (const auto &[path, entries] : listWeights(form)) {
    std::vector<Tensor> tensors;
    for (const Entry &entry : entries)
      tensors.push_back(entry.tensor);
    writeWeights(entries, form, weights.emplace_back(directory / path, tensors));
  }
  writeFile(directory / (form == Form::Adapter ? adaptedConfigName : "config.json"), config);
  if (!tokenizer.empty())
    removeTokenizerFiles(directory, tokenizer);
  for (const TokenizerFile &file : tokenizer)
    if (form == Form::Model || file.name != "config.json")
      writeFile(directory / file.name, file.contents);
  removeWrapperConfigs(directory);
  if (form == Form::Adapter)
    writeFile(directory / "adapter_config.json",
              formatAdapterConfig(described, mesh.program().parameters));
  for (const auto &[path, contents] : sentenceFiles.files)
    writeFile(directory / path, contents);
  for (SafetensorsWriter &file : weights)
    file.commit();
}

void ModelFiles::saveMoments(const std::filesystem::path &directory) const {
  SafetensorsWriter file(directory / momentsName, momentTensors(mesh));
  for (auto [role, prefix] : moments)
    writeParameters(mesh, role, file);
  file.commit();
}

static Error mismatchError(const std::filesystem::path &path, std::string_view what) {
  return badInput("'{}' does not match this artifact: {}. Resume with the artifact that it was "
                  "trained with, or with one that freezes the same modules",
                  path.string(), what);
}

/// Throws unless the file has the tensor in fp32 and in the parameter's shape.
static void loadTensor(DeviceMesh &mesh, const pef::ParameterT &parameter, ParameterRole role,
                       const SafetensorsFile &file, const std::filesystem::path &path,
                       const std::string &name) {
  const Tensor *stored = file.find(name);
  if (!stored || stored->type != DataType::F32 || stored->shape != parameter.shape)
    throw mismatchError(path,
                        fmt::format("it has no F32 {} '{}'", shapeText(parameter.shape), name));
  writeFullTensor(mesh, parameter, role, [&](std::span<float> chunk, size_t first) {
    file.file().copyOut(stored->bytes.subspan(first * sizeof(float), chunk.size_bytes()),
                        std::as_writable_bytes(chunk).data());
  });
}

void ModelFiles::loadModel(const std::filesystem::path &directory) const {
  if (!described.lora) {
    ModelDirectory checkpoint = ModelDirectory::open(directory.string(), {});
    bindDescription(mesh.program(), checkpoint);
    CheckpointParameters parameters(mesh.program(), checkpoint, {});
    return mesh.bind(parameters);
  }
  // The frozen weights stay as they are, so the base model is not needed.
  for (const auto &[path, entries] : listWeights(Form::Adapter)) {
    SafetensorsFile file(directory / path, "adapter");
    for (const auto &[tensor, parameter] : entries)
      loadTensor(mesh, *parameter, &pef::ParameterT::master, file, directory / path, tensor.name);
    if (file.tensors().size() != entries.size())
      throw mismatchError(directory / path, "it adapts additional modules");
  }
}

void ModelFiles::loadMoments(const std::filesystem::path &directory) const {
  std::filesystem::path path = directory / momentsName;
  SafetensorsFile file(path, "optimizer state");
  for (auto [role, prefix] : moments)
    for (const auto &parameter : mesh.program().parameters)
      if (*parameter.*role >= 0)
        loadTensor(mesh, *parameter, role, file, path, std::string(prefix) + parameter->name);
  if (file.tensors().size() != momentTensors(mesh).size())
    throw mismatchError(path, "it has moments for additional parameters");
}

} // namespace kiln
