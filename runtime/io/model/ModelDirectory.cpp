// Resolves a model's name as sentence-transformers, `transformers` and PEFT do, in that order.
#include "runtime/io/model/ModelDirectory.h"

#include "runtime/base/Files.h"
#include "runtime/io/checkpoint/Checkpoint.h"

#include <algorithm>
#include <fnmatch.h>

namespace kiln {

JsonFile readJsonFile(const std::filesystem::path &path) {
  constexpr uint64_t maxConfigBytes = 16 << 20;
  return {parsePythonJson(readFile(path, "config", maxConfigBytes), path.string()), path};
}

std::optional<JsonFile> readJsonFile(const RepositoryFiles &directory, const std::string &name) {
  std::optional<std::filesystem::path> path = directory.find(name);
  return path ? std::optional(readJsonFile(*path)) : std::nullopt;
}

ConfigObject readConfigFile(const RepositoryFiles &directory, const std::string &name,
                            std::string_view table) {
  JsonFile file = readJsonFile(directory, name).value_or(JsonFile{Json::object(), name});
  return {std::move(file.contents), std::move(file.path), table};
}

static std::vector<ListedModule> listModules(const RepositoryFiles &root) {
  constexpr size_t maxModules = 64;
  std::vector<ListedModule> modules;
  std::optional<JsonFile> file = readJsonFile(root, "modules.json");
  if (!file)
    return modules;
  if (!file->contents.is_array() || file->contents.size() > maxModules)
    throw badInput("{} must be a list of at most {} modules", file->path, maxModules);
  for (const Json &item : file->contents) {
    ConfigObject entry(item, fmt::format("{}, module {}", file->path, modules.size()),
                       "sentence_transformers.module");
    auto type = entry.get<std::string>("type", "");
    if (type.starts_with("sentence_transformers.") || type == "pylate.models.Dense.Dense")
      type.erase(0, type.rfind('.') + 1);
    auto path = entry.get<std::string>("path", "");
    modules.push_back({std::move(entry), std::move(type), std::move(path)});
  }
  return modules;
}

static std::optional<ConfigObject> readAdapterConfig(const RepositoryFiles &directory) {
  std::optional<JsonFile> file = readJsonFile(directory, "adapter_config.json");
  if (!file)
    return std::nullopt;
  // Other PEFT methods have other keys, and rejecting those keys would give misleading errors.
  if (Json method = file->contents.is_object() ? file->contents["peft_type"] : "LORA";
      method != "LORA")
    throw badInput(
        "{}: peft_type is {:.80}, and Kiln merges only \"LORA\" adapters. Save the model "
        "after PEFT's merge_and_unload()",
        file->path, method.dump());
  return ConfigObject(std::move(file->contents), file->path, "peft.LoraConfig");
}

/// As in `transformers`, only a local directory's own weights win over the base model that the
/// adapter names. A repository on the hub that has both usually holds the merged weights.
static RepositoryFiles openBase(const RepositoryFiles &directory, const ConfigObject &adapter,
                                HubOptions hub) {
  constexpr const char *key = "base_model_name_or_path";
  auto name = adapter.get<std::string>(key, "");
  if ((directory.isLocal() || name.empty()) && Checkpoint::isIn(directory))
    return directory;
  if (name.empty())
    throw adapter.invalidValue(key,
                               "the name of the base model, or its weights beside the adapter");
  hub.revision = adapter.get<std::string>("revision", "main");
  hub.subfolder.clear();
  try {
    RepositoryFiles base = RepositoryFiles::open(name, hub);
    base.require("config.json");
    if (base.contains("adapter_config.json"))
      throw badInput("it holds an adapter too; merge that one first");
    return base;
  } catch (const Error &error) {
    throw Error(error.status(),
                fmt::format("{}: {} is {:.200}, which cannot be loaded: {}", adapter.source(), key,
                            adapter.at(key).dump(), error.what()));
  }
}

ModelDirectory ModelDirectory::open(const std::string &name, const HubOptions &hub) {
  RepositoryFiles root = RepositoryFiles::open(name, hub);
  std::vector<ListedModule> modules = listModules(root);
  if (!modules.empty() && (modules.front().type == "Router" || modules.front().type == "Asym"))
    throw modules.front().entry.invalidValue(
        "type", "one Transformer for all texts. A model that routes queries and documents to "
                "different modules, such as an inference-free SPLADE, is not supported");
  bool isInside = !modules.empty() && !modules.front().path.empty();
  RepositoryFiles transformer = isInside ? root.subfolder(modules.front().path) : root;
  std::optional<ConfigObject> adapter = readAdapterConfig(transformer);
  RepositoryFiles base = adapter ? openBase(transformer, *adapter, hub) : transformer;
  return {root, transformer, base, std::move(modules), std::move(adapter)};
}

static std::optional<std::string> readOptionalFile(const RepositoryFiles &directoryFiles,
                                                   std::string_view name) {
  constexpr uint64_t maxTokenizerBytes = 256 << 20;
  std::optional<std::filesystem::path> path = directoryFiles.find(name);
  return path ? std::optional(readFile(*path, "tokenizer file", maxTokenizerBytes)) : std::nullopt;
}

std::vector<TokenizerFile> ModelDirectory::readTokenizerFiles() const {
  auto collectIn = [&](const RepositoryFiles &directoryFiles) {
    return collectTokenizerFiles([&](std::string_view name) {
      // The config chooses the tokenizer's class.
      return name == "config.json" ? readProcessorFile(name)
                                   : readOptionalFile(directoryFiles, name);
    });
  };
  std::vector<TokenizerFile> files = collectIn(transformer);
  return files.empty() && adapter ? collectIn(base) : files;
}

std::optional<std::string> ModelDirectory::readProcessorFile(std::string_view name) const {
  // The two files that may hold a processor's settings come from one place.
  bool isOwn = !adapter || (name.ends_with("processor_config.json")
                                ? transformer.contains("preprocessor_config.json") ||
                                      transformer.contains("processor_config.json")
                                : transformer.contains(name));
  return readOptionalFile(isOwn ? transformer : base, name);
}

// Files are deleted based on the lists below, so each pattern is as narrow as possible.
static bool matchesAny(const std::string &name, std::initializer_list<const char *> patterns) {
  return std::ranges::any_of(
      patterns, [&](const char *pattern) { return ::fnmatch(pattern, name.c_str(), 0) == 0; });
}

bool isModelFileName(const std::string &name) {
  // clang-format off
  return matchesAny(name, {
      "config.json", "generation_config.json", "preprocessor_config.json", "processor_config.json",
      "model.safetensors", "model-[0-9]*-of-[0-9]*.safetensors", "model.safetensors.index.json",
      "pytorch_model.bin", "pytorch_model-[0-9]*-of-[0-9]*.bin", "pytorch_model.bin.index.json",
      "adapter_config.json", "adapter_model.safetensors", "adapter_model.bin", adaptedConfigName,
      "modules.json", "config_sentence_transformers.json", "sentence_*_config.json",
      "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json",
      "vocab.txt", "vocab.json", "merges.txt", "normalizer.json", "sentencepiece.bpe.model",
      "spiece.model", "spm.model", "tokenizer.model"});
  // clang-format on
}

bool isResultFileName(const std::string &name) {
  return matchesAny(name,
                    {"all_results.json", "train_results.json", "trainer_state.json",
                     "eval_results.json", "eval_predictions.json", "eval_nbest_predictions.json",
                     "eval_null_odds.json", "predict_results.json", "predictions.jsonl",
                     "predictions.txt", "predict_results_*.txt", "predict_predictions.json",
                     "predict_nbest_predictions.json", "predict_null_odds.json"});
}

} // namespace kiln
