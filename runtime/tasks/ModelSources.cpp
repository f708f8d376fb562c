// A name that the compile was given is served from the artifact, and any other is opened.
#include "runtime/tasks/ModelSources.h"

#include "runtime/io/data/Row.h"

namespace kiln {

std::vector<TokenizerFile> readTokenizerFiles(const Artifact &artifact) {
  auto read = [&](std::string_view name) {
    return std::optional<std::string>(artifact.file(name));
  };
  if (pef::findSetting(artifact.program().provenance->flags, "tokenizer_name"))
    return collectTokenizerFilesApart(read, artifact.path().string());
  return collectTokenizerFiles(read);
}

ModelSources::ModelSources(const Artifact &artifact, const RunOptions &options)
    : artifact(artifact), options(options) {
  const std::string &name = options.modelNameOrPath;
  if (!name.empty() && !(artifact.hasWeights() && isEmbedded("model_name_or_path", name)))
    toBind = open(name);
  bool isMain = options.hub.revision == "main" && !compileFlag("revision");
  if (name.empty() && options.tokenizerName.empty() &&
      !((isMain || agrees("revision", options.hub.revision)) &&
        agrees("subfolder", options.hub.subfolder)))
    throw badInput("'{}' was compiled with another --revision or --subfolder; to bind that "
                   "checkpoint, give --model_name_or_path too",
                   artifact.path().string());
}

NamedTokenizerFiles ModelSources::findTokenizer() const {
  std::vector<TokenizerFile> embedded = readTokenizerFiles(artifact);
  bool compiledApart = compileFlag("tokenizer_name") != nullptr;
  if (const std::string &name = options.tokenizerName; !name.empty()) {
    if (embedded.empty() ||
        !isEmbedded(compiledApart ? "tokenizer_name" : "model_name_or_path", name))
      return {open(name).readTokenizerFiles(), name};
  } else if (toBind && !(compiledApart && wasCompiledWith("model_name_or_path", toBind->name()))) {
    if (std::vector<TokenizerFile> files = toBind->readTokenizerFiles(); !files.empty())
      return {std::move(files), toBind->name()};
  }
  return {std::move(embedded), artifact.path().string(), /*isEmbedded=*/true};
}

std::optional<std::string> ModelSources::readProcessorFile(std::string_view name) const {
  if (toBind) {
    std::optional<std::string> own = toBind->readProcessorFile(name);
    bool hasProcessor = name.ends_with("processor_config.json") &&
                        (toBind->readProcessorFile("preprocessor_config.json") ||
                         toBind->readProcessorFile("processor_config.json"));
    bool hasGeneration =
        name == "generation_config.json" && toBind->readProcessorFile("config.json");
    if (own || hasProcessor || hasGeneration)
      return own;
  }
  return std::optional<std::string>(artifact.file(name));
}

bool ModelSources::ignoresMismatchedSizes() const {
  const pef::SettingT *flag = compileFlag("ignore_mismatched_sizes");
  return options.ignoreMismatchedSizes || (toBind && flag && flag->value == "true" &&
                                           wasCompiledWith("model_name_or_path", toBind->name()));
}

ModelDirectory ModelSources::open(const std::string &name) const {
  return ModelDirectory::open(name, HubOptions::fromEnvironment(options.hub));
}

const pef::SettingT *ModelSources::compileFlag(std::string_view flag) const {
  return pef::findSetting(artifact.program().provenance->flags, flag);
}

bool ModelSources::wasCompiledWith(std::string_view flag, std::string_view value) const {
  return compileFlag(flag) && compileFlag(flag)->value == quoteJson(value);
}

bool ModelSources::agrees(std::string_view flag, std::string_view value) const {
  return value.empty() || wasCompiledWith(flag, value);
}

/// A local directory may have changed since the compile.
bool ModelSources::isEmbedded(std::string_view flag, const std::string &name) const {
  std::error_code ignored;
  return wasCompiledWith(flag, name) && !std::filesystem::is_directory(name, ignored) &&
         agrees("revision", options.hub.revision) && agrees("subfolder", options.hub.subfolder);
}

} // namespace kiln
