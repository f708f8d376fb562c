// Finds each file where `transformers` would look for it.
#include "compiler/pipeline/Sources.h"

#include "runtime/base/Error.h"
#include "runtime/base/Files.h"
#include "runtime/checkpoint/CheckpointParameters.h"
#include "runtime/text/Tokenizer.h"

namespace kiln {

static constexpr uint64_t maxConfigBytes = 16 << 20;
static constexpr uint64_t maxTokenizerBytes = 256 << 20;

/// --config_name may name the file itself.
static bool isConfigFile(const std::string &name) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(name, ignored);
}

static std::string getFolderName(const CompileOptions &options) {
  if (options.modelNameOrPath)
    return *options.modelNameOrPath;
  if (isConfigFile(*options.configName))
    return std::filesystem::absolute(*options.configName).parent_path();
  return *options.configName;
}

Sources::Sources(const CompileOptions &options)
    : options(options), hub(HubOptions::fromEnvironment(options.hub)),
      folder(ModelFolder::open(getFolderName(options), hub)) {}

std::string Sources::getName() const {
  return options.modelNameOrPath ? *options.modelNameOrPath : *options.configName;
}

Config Sources::readConfig() const {
  std::string name = options.configName.value_or(folder.name());
  std::filesystem::path path = name;
  if (!isConfigFile(name))
    path = (name == folder.name() ? folder : ModelFolder::open(name, hub)).require("config.json");
  auto readBeside = [home = folder](const std::string &file) -> std::optional<Json> {
    if (std::optional<std::filesystem::path> found = home.find(file))
      return parseJson(readFile(*found, "config", maxConfigBytes), found->string());
    return std::nullopt;
  };
  return {readFile(path, "config", maxConfigBytes), path.string(), options, readBeside};
}

static TokenizerFileReader getFileReader(const ModelFolder &home) {
  return [&home](std::string_view file) -> std::optional<std::string> {
    if (std::optional<std::filesystem::path> path = home.find(file))
      return readFile(*path, "tokenizer file", maxTokenizerBytes);
    return std::nullopt;
  };
}

static std::map<std::string, std::string> indexByName(std::vector<TokenizerFile> files) {
  std::map<std::string, std::string> contents;
  for (TokenizerFile &file : files)
    contents[file.name] = std::move(file.contents);
  return contents;
}

std::map<std::string, std::string> Sources::readTokenizer(const pef::ModelT &model) const {
  std::string name = options.tokenizerName.value_or(folder.name());
  ModelFolder home = name == folder.name() ? folder : ModelFolder::open(name, hub);
  bool readsImages = model.task == "image-classification";
  if (readsImages && options.tokenizerName)
    throw badInput("--tokenizer_name is for text, and the task is {}. Drop the flag", model.task);
  std::vector<TokenizerFile> files;
  if (!readsImages)
    files = collectTokenizerFiles(getFileReader(home));
  if (readsImages || model.task == "automatic-speech-recognition") {
    std::vector<TokenizerFile> settings = collectProcessorFiles(getFileReader(folder));
    if (settings.empty())
      warn(fmt::format("'{}' has no preprocessor_config.json, so its input is prepared by the "
                       "defaults of its family",
                       folder.name()));
    llvm::append_range(files, settings);
    return indexByName(std::move(files));
  }
  if (files.empty() && options.tokenizerName)
    throw badInput(
        "--tokenizer_name '{}' has neither tokenizer.json nor vocab.txt, nor another vocabulary",
        name);
  if (files.empty()) {
    warn(fmt::format("'{}' has no tokenizer, so text input will need --tokenizer_name", name));
    return {};
  }

  Tokenizer tokenizer(files, name);
  if (options.doLowerCase && *options.doLowerCase != tokenizer.lowerCases())
    throw badInput(
        "--do_lower_case contradicts the tokenizer of '{}', which is {}. Leave the flag out", name,
        tokenizer.lowerCases() ? "uncased" : "cased");
  if (tokenizer.vocabularySize() > model.vocabulary_size)
    warn(fmt::format("the tokenizer of '{}' has {} ids and the model only {}", name,
                     tokenizer.vocabularySize(), model.vocabulary_size));

  return indexByName(std::move(files));
}

std::unique_ptr<ParameterSource> Sources::openParameters(const pef::ProgramT &program) const {
  if (!options.modelNameOrPath)
    return std::make_unique<FreshParameters>(options.seed);
  return std::make_unique<CheckpointParameters>(
      program, folder, MatchOptions{options.seed, options.ignoreMismatchedSizes});
}

} // namespace kiln
