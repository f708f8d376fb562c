// Finds each file where `transformers` would look for it.
#include "compiler/pipeline/Sources.h"

#include "runtime/io/media/ProcessorConfig.h"
#include "runtime/io/model/CheckpointParameters.h"
#include "runtime/io/model/Description.h"
#include "runtime/io/model/ModelConfig.h"
#include "runtime/io/model/SentenceTransformerFiles.h"

namespace kiln {

/// --config_name may name the file itself.
static bool isConfigFile(const std::string &name) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(name, ignored);
}

static std::string getDirectoryName(const SourceSettings &settings) {
  if (settings.modelNameOrPath)
    return *settings.modelNameOrPath;
  if (isConfigFile(*settings.configName))
    return std::filesystem::absolute(*settings.configName).parent_path();
  return *settings.configName;
}

Sources::Sources(SourceSettings given)
    : settings(std::move(given)), hub(HubOptions::fromEnvironment(settings.hub)),
      directory(ModelDirectory::open(getDirectoryName(settings), hub)) {
  std::string name = settings.tokenizerName.value_or(directory.name());
  tokenizerFiles =
      (name == directory.name() ? directory : ModelDirectory::open(name, hub)).readTokenizerFiles();
}

std::string Sources::getName() const {
  return settings.modelNameOrPath ? *settings.modelNameOrPath : *settings.configName;
}

JsonFile Sources::readConfigFile() const {
  std::string name = settings.configName.value_or(directory.name());
  if (isConfigFile(name))
    return readJsonFile(name);
  return findModelConfig(name == directory.name() ? directory : ModelDirectory::open(name, hub));
}

void Sources::checkTokenizer(const pef::ModelT &model) const {
  std::string name = settings.tokenizerName.value_or(directory.name());
  if (tokenizerFiles.empty() && settings.tokenizerName)
    throw badInput(
        "--tokenizer_name '{}' has neither tokenizer.json nor vocab.txt, nor another vocabulary",
        name);
  if (tokenizerFiles.empty())
    return warn(
        fmt::format("'{}' has no tokenizer, so text input will need --tokenizer_name", name));

  Tokenizer tokenizer = loadTokenizer(model, tokenizerFiles, name);
  requireFittingVocabulary(model, tokenizer, name);
  if (settings.doLowerCase && *settings.doLowerCase != tokenizer.lowerCases())
    throw badInput(
        "--do_lower_case contradicts the tokenizer of '{}', which is {}. Leave the flag out", name,
        tokenizer.lowerCases() ? "uncased" : "cased");
}

std::map<std::string, std::string> Sources::collectFiles(const pef::ProgramT &program,
                                                         Phase phase) const {
  const pef::ModelT &model = *program.model;
  bool readsImages = model.signal && model.signal->kind == pef::SignalKind::Image;
  if (readsImages && settings.tokenizerName)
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
  if (phase == Phase::Train)
    SentenceTransformerFiles::collect(directory, program).store(contents);
  return contents;
}

std::unique_ptr<ParameterSource> Sources::openParameters(pef::ProgramT &program) const {
  if (!settings.modelNameOrPath) {
    for (const auto &parameter : program.parameters)
      if (parameter->origin != pef::Origin::NewAdapter)
        parameter->origin = pef::Origin::Config;
    return std::make_unique<RandomParameters>(settings.seed);
  }
  auto parameters = std::make_unique<CheckpointParameters>(
      program, directory, MatchOptions{settings.seed, settings.ignoreMismatchedSizes});
  for (const auto &parameter : program.parameters)
    if (llvm::is_contained(parameters->initializedNames(), parameter->name))
      parameter->origin = pef::Origin::Missing;
    else if (parameters->isStored(*parameter))
      parameter->origin = pef::Origin::Checkpoint;
  return parameters;
}

} // namespace kiln
