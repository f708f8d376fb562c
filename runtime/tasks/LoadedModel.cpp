// Loads the weights and the tokenizer, and settles what a bound checkpoint may change.
#include "runtime/tasks/LoadedModel.h"

#include "runtime/io/model/Binding.h"
#include "runtime/io/model/CheckpointParameters.h"
#include "runtime/io/model/Description.h"
#include "runtime/io/tokenizer/Utf8.h"
#include "runtime/mesh/FullTensors.h"
#include "runtime/pef/CompileCommand.h"
#include "runtime/tasks/Decoder.h"
#include "runtime/tasks/ProcessorFiles.h"

#include <future>

namespace kiln {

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
  refuse(options.prompt.has_value(), "--prompt",
         model.embedding || model.task == "text-classification");
  refuse(options.topK.has_value(), "--top_k", !tags && !model.embedding);
  bool hearsSpeech = model.task == "automatic-speech-recognition";
  refuse(options.speech.numBeams.has_value(), "--num_beams", hearsSpeech);
  refuse(options.speech.chunkLengthS != 0, "--chunk_length_s", hearsSpeech);
  refuse(!options.data.labelColumn.empty(), "--label_column_name",
         !model.labels.empty() || model.embedding);
}

/// Images have no tokens, and a model that scores frames has a vocabulary of another kind.
static bool hasTokenizer(const pef::ProgramT &program) {
  return !SignalLayout::of(*program.model) || hasDecoder(program);
}

/// An embedder plans memory only for its own directory's limit, which another's may exceed.
static void requireRoomForText(const pef::ProgramT &program, const pef::ModelT &described,
                               const NamedTokenizerFiles &tokenizer,
                               const std::string &checkpoint) {
  uint32_t longest = longestSequence(described);
  uint32_t wanted =
      std::min(longest, findLengthLimit(*described.text, tokenizer.files).value_or(longest));
  if (described.embedding && wanted > described.max_seq_length &&
      !pef::findSetting(program.provenance->flags, "max_seq_length"))
    throw badInput("the checkpoint '{}' cuts a text at {} tokens, and the artifact takes at most "
                   "{}; give --max_seq_length {}, or compile one for this checkpoint with:\n  {}",
                   checkpoint, wanted, described.max_seq_length, described.max_seq_length,
                   compileCommand(program, {{"model_name_or_path", checkpoint}}));
}

LoadedModel::LoadedModel(const Artifact &artifact, const RunOptions &options, bool withTokenizer)
    : file(artifact), ranks(artifact, options.resources, options.world) {
  // Damage should show now, also in a file that only saving the model would read.
  for (const auto &segment : program().segments)
    if (segment->kind == pef::SegmentKind::File)
      artifact.file(segment->name);
  ModelSources sources(artifact, options);
  boundCheckpoint = sources.checkpoint();
  readProcessorFile = std::bind_front(&ModelSources::readProcessorFile, sources);
  described = boundCheckpoint ? bindDescription(program(), *boundCheckpoint) : *program().model;
  if (boundCheckpoint)
    checkProcessorFiles(described, readProcessorFile, /*checksTokenizer=*/false);
  if (!options.sentenceSettings)
    *described.text = {};
  if (described.task != "image-classification")
    tokenizerSource = sources.findTokenizer();
  if (boundCheckpoint && !options.maxSeqLength)
    requireRoomForText(program(), described, tokenizerSource, boundCheckpoint->name());
  rowLength = options.maxSeqLength.value_or(described.max_seq_length);
  textLength = options.maxSeqLength.value_or(
      getDefaultLength(program(), *described.text, tokenizerSource.files));
  chosenClasses = chooseClasses(program(), described, options);

  withTokenizer &= hasTokenizer(program());
  std::future<void> tokenizer;
  if (withTokenizer)
    tokenizer = std::async(std::launch::async, &LoadedModel::loadTokenizer, this);
  loadWeights(options, sources.ignoresMismatchedSizes());
  bool predicts = options.inputTensors.empty() && pef::findNamed(program().entry_points, "predict");
  entry.emplace(ranks, predicts ? "predict" : "forward");

  if (withTokenizer)
    tokenizer.get();
  if (withTokenizer && options.doLowerCase && !loadedTokenizer->lowerCases())
    throw badInput(
        "--do_lower_case is given, but the tokenizer is cased; drop the flag, or compile "
        "an uncased checkpoint with\n  {}",
        compileCommand(program(), {{"model_name_or_path", "UNCASED_CHECKPOINT"},
                                   {"config_name", std::nullopt},
                                   {"tokenizer_name", std::nullopt}}));
}

void LoadedModel::loadWeights(const RunOptions &options, bool ignoresMismatchedSizes) {
  if (boundCheckpoint) {
    CheckpointParameters parameters(program(), *boundCheckpoint,
                                    {options.seed, ignoresMismatchedSizes});
    ranks.bind(parameters);
    randomParameters = parameters.initializedNames();
    return;
  }
  ranks.mapWeights();
  randomParameters = listMissingParameters(program());
  if (options.hasSeed)
    redrawParameters(options.seed);
}

/// What the compile drew, and this run will train, starts from the run's own seed.
void LoadedModel::redrawParameters(uint64_t seed) {
  RandomParameters fresh(seed);
  for (const auto &parameter : program().parameters) {
    if (parameter->origin == pef::Origin::Checkpoint || parameter->gradient < 0)
      continue;
    std::vector<float> elements(*pef::elementCount(parameter->shape));
    fresh.read(*parameter, elements, ranks.device().pool());
    writeFullTensor(
        ranks, *parameter, &pef::ParameterT::master, [&](std::span<float> piece, size_t first) {
          std::ranges::copy(std::span(elements).subspan(first, piece.size()), piece.begin());
        });
  }
}

void LoadedModel::requireTrainedWeights() const {
  if (!randomParameters.empty())
    throw badInput("the checkpoint '{}' does not give {}, so the model's answers would be noise. "
                   "Train it, or give a checkpoint that was trained for {} as --model_name_or_path",
                   boundCheckpoint ? boundCheckpoint->name() : described.source,
                   listNames(randomParameters), described.task);
}

void LoadedModel::loadTokenizer() {
  if (loadedTokenizer || !hasTokenizer(program()))
    return;
  Tokenizer tokenizer =
      kiln::loadTokenizer(described, tokenizerSource.files, tokenizerSource.source);
  if (!tokenizerSource.isEmbedded && readsText(described))
    requireFittingVocabulary(described, tokenizer, tokenizerSource.source);
  loadedTokenizer.emplace(std::move(tokenizer));
}

Forward &LoadedModel::plainForward() {
  if (entry->entryPoint() == "forward")
    return *entry;
  return plainEntry ? *plainEntry : plainEntry.emplace(ranks, "forward");
}

std::string choosePrompt(const LoadedModel &model, const RunOptions &options) {
  if (options.prompt && !isValidUtf8(*options.prompt))
    throw badInput("--prompt is not UTF-8 text");
  const pef::ModelT &described = model.description();
  if (options.prompt && !described.embedding && described.text->prompt.empty())
    throw badInput("--prompt has no meaning for a classifier that has no prompt of its own; drop "
                   "the flag");
  return options.prompt.value_or(described.text->prompt);
}

} // namespace kiln
