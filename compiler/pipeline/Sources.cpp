// Finds each file where `transformers` would look for it.
#include "compiler/pipeline/Sources.h"

#include "runtime/io/media/ProcessorConfig.h"
#include "runtime/io/model/CheckpointParameters.h"
#include "runtime/io/model/Companions.h"
#include "runtime/io/model/Description.h"
#include "runtime/io/model/ModelConfig.h"

namespace kiln {

/// --config_name may name the file itself.
static bool isConfigFile(const std::string &name) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(name, ignored);
}

static std::string getDirectoryName(const CompileOptions &options) {
  if (options.modelNameOrPath)
    return *options.modelNameOrPath;
  if (isConfigFile(*options.configName))
    return std::filesystem::absolute(*options.configName).parent_path();
  return *options.configName;
}

Sources::Sources(const CompileOptions &options)
    : options(options), hub(HubOptions::fromEnvironment(options.hub)),
      directory(ModelDirectory::open(getDirectoryName(options), hub)) {
  std::string name = options.tokenizerName.value_or(directory.name());
  tokenizerFiles =
      (name == directory.name() ? directory : ModelDirectory::open(name, hub)).readTokenizerFiles();
}

std::string Sources::getName() const {
  return options.modelNameOrPath ? *options.modelNameOrPath : *options.configName;
}

Config Sources::readConfig() const {
  std::string name = options.configName.value_or(directory.name());
  if (isConfigFile(name))
    return {readJsonFile(name), directory, options};
  return {findModelConfig(name == directory.name() ? directory : ModelDirectory::open(name, hub)),
          directory, options};
}

void Sources::checkTokenizer(const pef::ModelT &model) const {
  std::string name = options.tokenizerName.value_or(directory.name());
  if (tokenizerFiles.empty() && options.tokenizerName)
    throw badInput(
        "--tokenizer_name '{}' has neither tokenizer.json nor vocab.txt, nor another vocabulary",
        name);
  if (tokenizerFiles.empty())
    return warn(
        fmt::format("'{}' has no tokenizer, so text input will need --tokenizer_name", name));

  Tokenizer tokenizer = loadTokenizer(model, tokenizerFiles, name);
  requireFittingVocabulary(model, tokenizer, name);
  if (options.doLowerCase && *options.doLowerCase != tokenizer.lowerCases())
    throw badInput(
        "--do_lower_case contradicts the tokenizer of '{}', which is {}. Leave the flag out", name,
        tokenizer.lowerCases() ? "uncased" : "cased");
}

std::map<std::string, std::string> Sources::collectFiles(const pef::ProgramT &program) const {
  const pef::ModelT &model = *program.model;
  bool readsImages = model.task == "image-classification";
  if (readsImages && options.tokenizerName)
    throw badInput("--tokenizer_name is for text, and the task is {}. Drop the flag", model.task);
  std::vector<TokenizerFile> files = readsImages ? std::vector<TokenizerFile>() : tokenizerFiles;
  if (readsText(model)) {
    checkTokenizer(model);
  } else {
    auto read = std::bind_front(&ModelDirectory::readProcessorFile, &directory);
    if (!hasProcessorConfig(read, readsImages ? ProcessorKind::Image : ProcessorKind::Audio))
      warn(fmt::format("'{}' has no preprocessor_config.json, so it can only be given tensors",
                       directory.name()));
    llvm::append_range(files, collectProcessorFiles(read));
  }

  std::map<std::string, std::string> contents;
  for (TokenizerFile &file : files)
    contents[file.name] = std::move(file.contents);
  if (options.phase == Phase::Train)
    Companions::collect(directory, program).store(contents);
  return contents;
}

std::unique_ptr<ParameterSource> Sources::openParameters(pef::ProgramT &program) const {
  if (!options.modelNameOrPath) {
    for (const auto &parameter : program.parameters)
      parameter->origin = pef::Origin::Fresh;
    return std::make_unique<RandomParameters>(options.seed);
  }
  auto parameters = std::make_unique<CheckpointParameters>(
      program, directory, MatchOptions{options.seed, options.ignoreMismatchedSizes});
  for (const auto &parameter : program.parameters)
    if (llvm::is_contained(parameters->initializedNames(), parameter->name))
      parameter->origin = pef::Origin::Missing;
  return parameters;
}

} // namespace kiln
