// A name that was also given at compile time is read from the artifact. Any other name is opened.
#include "runtime/engine/ModelSources.h"

#include "runtime/base/Error.h"

namespace kiln {

std::vector<TokenizerFile> readTokenizerFiles(const Artifact &artifact) {
  auto read = [&](std::string_view name) {
    return std::optional<std::string>(artifact.file(name));
  };
  if (!artifact.program().sources->tokenizer.empty())
    return collectSeparateTokenizerFiles(read, artifact.path().string());
  return collectTokenizerFiles(read);
}

/// Whether a run's flag is absent or has its compile-time value.
static bool agrees(std::string_view compiled, std::string_view given) {
  return given.empty() || given == compiled;
}

ModelSources::ModelSources(const Artifact &artifact, const LoadOptions &options)
    : artifact(artifact), compiled(*artifact.program().sources), options(options) {
  const std::string &name = options.modelNameOrPath;
  if (artifact.program().model->signature)
    requireOwnWeights();
  else if (!name.empty() && !(artifact.hasWeights() && isEmbedded(compiled.checkpoint, name)))
    toBind = open(name);
  bool isMain = options.hub.revision == "main" && compiled.revision.empty();
  if (name.empty() && options.tokenizerName.empty() &&
      !((isMain || agrees(compiled.revision, options.hub.revision)) &&
        agrees(compiled.subfolder, options.hub.subfolder)))
    throw badInput("'{}' was compiled with another --revision or --subfolder; to bind that "
                   "checkpoint, give --model_name_or_path too",
                   artifact.path().string());
}

/// The importer may have folded any weight into the code, so an imported model binds no checkpoint.
void ModelSources::requireOwnWeights() const {
  const std::string &name = options.modelNameOrPath, path = artifact.path().string();
  if (!artifact.hasWeights())
    throw badInput("'{}' holds no weights, and a model that was imported from PyTorch cannot bind "
                   "a checkpoint; compile it without --no_weights",
                   path);
  if (!name.empty() && !isEmbedded(compiled.checkpoint, name))
    throw badInput("'{}' was imported from PyTorch, so it cannot bind the checkpoint '{}'; drop "
                   "--model_name_or_path to use its own weights, or compile that checkpoint",
                   path, name);
}

NamedTokenizerFiles ModelSources::findTokenizer() const {
  std::vector<TokenizerFile> embedded = readTokenizerFiles(artifact);
  bool hasSeparateTokenizer = !compiled.tokenizer.empty();
  if (const std::string &name = options.tokenizerName; !name.empty()) {
    if (embedded.empty() ||
        !isEmbedded(hasSeparateTokenizer ? compiled.tokenizer : compiled.checkpoint, name))
      return {open(name).readTokenizerFiles(), name};
  } else if (toBind && !(hasSeparateTokenizer && toBind->name() == compiled.checkpoint)) {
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
  return options.ignoreMismatchedSizes ||
         (toBind && compiled.ignores_mismatched_sizes && toBind->name() == compiled.checkpoint);
}

ModelDirectory ModelSources::open(const std::string &name) const {
  return ModelDirectory::open(name, HubOptions::fromEnvironment(options.hub));
}

/// A local directory never counts as embedded, because it may have changed since compilation.
bool ModelSources::isEmbedded(std::string_view compiledName, const std::string &name) const {
  std::error_code ignored;
  return name == compiledName && !std::filesystem::is_directory(name, ignored) &&
         agrees(compiled.revision, options.hub.revision) &&
         agrees(compiled.subfolder, options.hub.subfolder);
}

} // namespace kiln
