// Decides between what the artifact embeds and what the flags name.
#include "runtime/tasks/LoadedModel.h"

#include "runtime/base/Error.h"
#include "runtime/checkpoint/CheckpointParameters.h"
#include "runtime/checkpoint/ConfigMatch.h"
#include "runtime/data/Row.h"
#include "runtime/pef/CompileCommand.h"
#include "runtime/tasks/Decoder.h"

#include <future>

namespace kiln {

std::vector<TokenizerFile> readTokenizerFiles(const ModelFolder &folder) {
  constexpr uint64_t maxTokenizerFileBytes = 256 << 20;
  return collectTokenizerFiles([&](std::string_view name) -> std::optional<std::string> {
    if (std::optional<std::filesystem::path> path = folder.find(name))
      return readFile(*path, "tokenizer file", maxTokenizerFileBytes);
    return std::nullopt;
  });
}

void requireMatchingFlags(const pef::ProgramT &program, const RunOptions &options) {
  const pef::ModelT &model = *program.model;
  if (!options.taskName.empty() && options.taskName != model.task)
    throw badInput("--task_name is {}, but '{}' was compiled for {}; compile it with\n  {}",
                   options.taskName, options.artifact.string(), model.task,
                   compileCommand(program, {{"task_name", options.taskName}}));
  uint32_t length = options.maxSeqLength.value_or(0);
  if (length > longestSequence(model))
    throw badInput("--max_seq_length is {}, but the model has only {} positions", length,
                   longestSequence(model));
  if (length > model.max_seq_length)
    throw badInput("--max_seq_length is {}, but '{}' takes at most {}; compile it with\n  {}",
                   length, options.artifact.string(), model.max_seq_length,
                   compileCommand(program, {{"max_seq_length", std::to_string(length)}}));

  auto refuse = [&](bool given, const char *flag, bool used) {
    if (given && !used)
      throw badInput("{} has no meaning for {}, the task of '{}'; drop the flag", flag, model.task,
                     options.artifact.string());
  };
  bool tags = model.task == "token-classification";
  refuse(!options.aggregationStrategy.empty(), "--aggregation_strategy", tags);
  refuse(options.prompt.has_value(), "--prompt", model.embedding != nullptr);
  refuse(options.topK.has_value(), "--top_k", !tags && !model.embedding);
  bool readsTable = !model.labels.empty() || model.embedding;
  bool fillsMasks = model.task == "fill-mask" && (!options.input.empty() || options.doPredict);
  refuse(!options.columns.text.empty(), "--text_column_names", readsTable || fillsMasks);
  refuse(!options.columns.label.empty(), "--label_column_name", readsTable);
}

namespace {

/// The models that a run's flags name, less those that the artifact already embeds.
class ModelSources {
public:
  ModelSources(const Artifact &artifact, const RunOptions &options)
      : artifact(artifact), options(options) {
    const std::string &name = options.modelNameOrPath;
    if (!name.empty() && !(artifact.hasWeights() && isEmbedded("model_name_or_path", name)))
      checkpoint = open(name);
    bool isMain = options.hub.revision == "main" && !compileFlag("revision");
    if (name.empty() && options.tokenizerName.empty() &&
        !((isMain || agrees("revision", options.hub.revision)) &&
          agrees("subfolder", options.hub.subfolder)))
      throw badInput("'{}' was compiled with another --revision or --subfolder; to bind that "
                     "checkpoint, give --model_name_or_path too",
                     artifact.path().string());
  }

  /// The files, and the name of their source.
  std::pair<std::vector<TokenizerFile>, std::string> tokenizerFiles() const {
    std::vector<TokenizerFile> embedded = collectTokenizerFiles(
        [&](std::string_view name) { return std::optional<std::string>(artifact.file(name)); });
    bool compiledApart = compileFlag("tokenizer_name") != nullptr;
    if (const std::string &name = options.tokenizerName; !name.empty()) {
      if (embedded.empty() ||
          !isEmbedded(compiledApart ? "tokenizer_name" : "model_name_or_path", name))
        return {readTokenizerFiles(open(name)), name};
    } else if (checkpoint &&
               !(compiledApart && wasCompiledWith("model_name_or_path", checkpoint->name()))) {
      if (std::vector<TokenizerFile> files = readTokenizerFiles(*checkpoint); !files.empty())
        return {std::move(files), checkpoint->name()};
    }
    return {std::move(embedded), artifact.path().string()};
  }

  /// The bound checkpoint's file, or else the artifact's. The two files that may hold a processor's
  /// settings come from one of them.
  std::optional<std::string> processorFile(std::string_view name) const {
    constexpr uint64_t maxProcessorFileBytes = 64 << 20;
    bool isOfPair = name.ends_with("processor_config.json");
    if (checkpoint && checkpoint->find(name))
      return readFile(checkpoint->require(name), "processor file", maxProcessorFileBytes);
    if (checkpoint && isOfPair &&
        (checkpoint->find("preprocessor_config.json") || checkpoint->find("processor_config.json")))
      return std::nullopt;
    return std::optional<std::string>(artifact.file(name));
  }

  /// The compile's leave to draw a head afresh holds for the checkpoint that it was given for.
  bool ignoresMismatchedSizes() const {
    const pef::SettingT *flag = compileFlag("ignore_mismatched_sizes");
    return options.ignoreMismatchedSizes ||
           (flag && flag->value == "true" &&
            wasCompiledWith("model_name_or_path", checkpoint->name()));
  }

  std::optional<ModelFolder> checkpoint;

private:
  ModelFolder open(const std::string &name) const {
    return ModelFolder::open(name, HubOptions::fromEnvironment(options.hub));
  }

  const pef::SettingT *compileFlag(std::string_view flag) const {
    return pef::findSetting(artifact.program().provenance->flags, flag);
  }

  bool wasCompiledWith(std::string_view flag, std::string_view value) const {
    return compileFlag(flag) && compileFlag(flag)->value == quoteJson(value);
  }

  bool agrees(std::string_view flag, std::string_view value) const {
    return value.empty() || wasCompiledWith(flag, value);
  }

  /// A local folder may have changed since the compile.
  bool isEmbedded(std::string_view flag, const std::string &name) const {
    std::error_code ignored;
    return wasCompiledWith(flag, name) && !std::filesystem::is_directory(name, ignored) &&
           agrees("revision", options.hub.revision) && agrees("subfolder", options.hub.subfolder);
  }

  const Artifact &artifact;
  const RunOptions &options;
};

} // namespace

/// Pictures have no tokens, and a model that scores frames has a vocabulary of another kind.
static bool hasTokenizer(const pef::ProgramT &program) {
  return !SignalLayout::of(*program.model) || hasDecoder(program);
}

LoadedModel::LoadedModel(const Artifact &artifact, const RunOptions &options, bool withTokenizer)
    : ranks(artifact, options.resources, options.world),
      maxLength(options.maxSeqLength.value_or(program().model->max_seq_length)) {
  // Damage should show now, also in a file that only saving the model would read.
  for (const auto &segment : program().segments)
    if (segment->kind == pef::SegmentKind::File)
      artifact.file(segment->name);
  ModelSources sources(artifact, options);
  boundCheckpoint = sources.checkpoint;
  findTokenizerFiles = std::bind_front(&ModelSources::tokenizerFiles, sources);
  readProcessorFile = std::bind_front(&ModelSources::processorFile, sources);
  withTokenizer &= hasTokenizer(program());
  if (sources.checkpoint)
    requireMatchingConfig(program(), *sources.checkpoint);
  chosenClasses = chooseClasses(program(), sources.checkpoint, options);

  std::future<Tokenizer> tokenizer;
  if (withTokenizer)
    tokenizer = std::async(std::launch::async, [files = sources.tokenizerFiles()] {
      return Tokenizer(files.first, files.second);
    });
  if (sources.checkpoint) {
    CheckpointParameters parameters(program(), *sources.checkpoint,
                                    {options.seed, sources.ignoresMismatchedSizes()});
    ranks.bind(parameters);
  } else {
    ranks.mapWeights();
  }
  bool predicts = options.inputTensors.empty() && pef::findNamed(program().entry_points, "predict");
  entry.emplace(ranks, predicts ? "predict" : "forward");

  if (withTokenizer)
    loadedTokenizer.emplace(tokenizer.get());
  if (withTokenizer && options.doLowerCase && !loadedTokenizer->lowerCases())
    throw badInput(
        "--do_lower_case is given, but the tokenizer is cased; drop the flag, or compile "
        "an uncased checkpoint with\n  {}",
        compileCommand(program(), {{"model_name_or_path", "UNCASED_CHECKPOINT"},
                                   {"config_name", std::nullopt},
                                   {"tokenizer_name", std::nullopt}}));
}

void LoadedModel::loadTokenizer() {
  if (loadedTokenizer || !hasTokenizer(program()))
    return;
  auto [files, source] = findTokenizerFiles();
  loadedTokenizer.emplace(files, source);
}

Forward &LoadedModel::plainForward() {
  if (entry->entryPoint() == "forward")
    return *entry;
  return plainEntry ? *plainEntry : plainEntry.emplace(ranks, "forward");
}

} // namespace kiln
