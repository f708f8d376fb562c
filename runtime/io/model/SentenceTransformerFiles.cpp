// Copies a sentence-transformers directory's own files into an artifact, and out again.
#include "runtime/io/model/SentenceTransformerFiles.h"

#include "runtime/io/hub/HubCache.h"
#include "runtime/io/model/SentenceModules.h"
#include "runtime/io/model/StoredTensors.h"

#include <cstring>

namespace kiln {

static constexpr std::string_view fileSegments = "modules/", tensorSegments = "tensors/";

static std::map<std::string, std::string> collectModuleFiles(const ModelDirectory &directory,
                                                             bool isEmbedder) {
  constexpr uint64_t maxModuleBytes = uint64_t{1} << 30;
  std::map<std::string, std::string> files;
  auto collect = [&](const RepositoryFiles &directoryFiles, const std::string &name,
                     const std::string &copy) {
    std::optional<std::filesystem::path> path = directoryFiles.find(name);
    if (path)
      files[copy] = readFile(*path, "module file", maxModuleBytes);
    return path.has_value();
  };
  collect(directory.root, sentenceModelConfigName, sentenceModelConfigName);
  collect(directory.transformer, findTransformerConfig(directory), transformerConfigName);
  if (isEmbedder)
    return files;

  Json listed = Json::array();
  for (const ListedModule &module : directory.modules) {
    auto collectOwn = [&](const char *name) {
      return collect(directory.root, module.path + name, module.path + name);
    };
    listed.push_back(module.entry.json());
    if (listed.size() == 1)
      listed.back()["path"] = "";
    else if (!module.path.empty() && collectOwn("/config.json") && module.type != "Pooling" &&
             !collectOwn("/model.safetensors"))
      collectOwn("/pytorch_model.bin");
  }
  files["modules.json"] = listed.dump(2) + "\n";
  return files;
}

static std::string getPoolerName(const pef::ProgramT &program, std::string_view part) {
  const pef::ModelT &model = *program.model;
  return fmt::format("{}pooler.dense.{}", model.embedding ? "" : model.prefix + ".", part);
}

SentenceTransformerFiles SentenceTransformerFiles::collect(const ModelDirectory &directory,
                                                           const pef::ProgramT &program) {
  SentenceModelKind kind = getSentenceModelKind(directory);
  bool isEmbedder = program.model->embedding != nullptr;
  if (!isEmbedder &&
      (kind == SentenceModelKind::None ||
       (kind == SentenceModelKind::CrossEncoder && program.model->task != "text-classification")))
    return {};
  SentenceTransformerFiles sentenceFiles;
  if (!isEmbedder || kind == SentenceModelKind::SentenceTransformer)
    sentenceFiles.files = collectModuleFiles(directory, isEmbedder);
  if (!Checkpoint::isIn(directory.base))
    return sentenceFiles;
  StoredTensors stored(directory, *program.model);
  for (const char *part : {"weight", "bias"}) {
    std::string name = getPoolerName(program, part);
    if (const Tensor *tensor = stored.find(name); tensor && !findNamed(program.parameters, name))
      sentenceFiles.tensors.push_back({name, tensor->shape, tensor->toVector<float>()});
  }
  return sentenceFiles;
}

/// The keys are those that every release of sentence-transformers reads.
void SentenceTransformerFiles::describeEmbedder(const pef::EmbeddingT &embedding, size_t width,
                                                uint32_t maxLength) {
  auto write = [&](const std::string &path, const Json &contents) {
    if (!isSafeRelativePath(path))
      throw badInput("the module '{:.200}' lies outside the model's directory", path);
    files[path] = contents.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
  };
  Json listed = Json::array();
  auto addModule = [&](const std::string &type, std::optional<std::string> path,
                       const Json &config) {
    std::string index = std::to_string(listed.size());
    path = path.value_or(index + "_" + type);
    listed.push_back({{"idx", listed.size()},
                      {"name", index},
                      {"path", *path},
                      {"type", "sentence_transformers.models." + type}});
    if (!config.is_null())
      write(*path + "/config.json", config);
  };

  addModule("Transformer", "", Json());
  Json pooling = {{"word_embedding_dimension", width}};
  for (auto [key, mode] : poolingSwitches)
    pooling[key] = embedding.pooling == mode;
  addModule("Pooling", std::nullopt, pooling);
  for (const auto &step : embedding.steps) {
    if (step->kind == pef::StepKind::Normalize)
      addModule("Normalize", std::nullopt, Json());
    else
      addModule("Dense", step->directory,
                {{"in_features", step->inputs},
                 {"out_features", step->outputs},
                 {"bias", step->has_bias},
                 {"activation_function", "torch.nn." + step->activation}});
  }
  write("modules.json", listed);

  files.try_emplace(transformerConfigName, "{}");
  Json transformer = parsePythonJson(files[transformerConfigName], transformerConfigName);
  transformer["max_seq_length"] = maxLength;
  write(transformerConfigName, transformer);
  if (!files.contains(sentenceModelConfigName))
    write(sentenceModelConfigName,
          {{"model_type", "SentenceTransformer"}, {"similarity_fn_name", "cosine"}});
}

void SentenceTransformerFiles::store(std::map<std::string, std::string> &segments) const {
  for (const auto &[path, contents] : files)
    segments[std::string(fileSegments) + path] = contents;
  for (const FloatTensor &tensor : tensors) {
    std::span<const std::byte> bytes = tensor.view().bytes;
    segments[std::string(tensorSegments) + tensor.name].assign(
        reinterpret_cast<const char *>(bytes.data()), bytes.size());
  }
}

SentenceTransformerFiles SentenceTransformerFiles::load(const Artifact &artifact) {
  SentenceTransformerFiles sentenceFiles;
  for (const auto &segment : artifact.program().segments) {
    if (!segment->name.starts_with(fileSegments))
      continue;
    std::string path = segment->name.substr(fileSegments.size());
    if (!isSafeRelativePath(path))
      throw badInput("'{}' names a file outside the model's directory", artifact.path().string());
    sentenceFiles.files[path] = artifact.file(segment->name).value_or("");
  }
  // The length of the bias is the weight's number of rows.
  int64_t rows = 0;
  for (const char *part : {"bias", "weight"}) {
    std::string name = getPoolerName(artifact.program(), part);
    std::string_view bytes = artifact.file(std::string(tensorSegments) + name).value_or("");
    auto count = static_cast<int64_t>(bytes.size() / sizeof(float));
    if (count == 0)
      break;
    std::vector<int64_t> shape =
        rows == 0 ? std::vector{rows = count} : std::vector{rows, count / rows};
    std::vector<float> elements(*pef::elementCount(shape));
    std::memcpy(elements.data(), bytes.data(), elements.size() * sizeof(float));
    sentenceFiles.tensors.push_back({name, std::move(shape), std::move(elements)});
  }
  return sentenceFiles;
}

} // namespace kiln
