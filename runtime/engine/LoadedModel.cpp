// Loads the weights and the tokenizer, and resolves what a bound checkpoint may change.
#include "runtime/engine/LoadedModel.h"

#include "runtime/engine/Decoder.h"
#include "runtime/io/model/Binding.h"
#include "runtime/io/model/CheckpointParameters.h"
#include "runtime/io/model/Description.h"
#include "runtime/io/model/FrozenWeights.h"
#include "runtime/io/model/ProcessorFiles.h"
#include "runtime/mesh/FullTensors.h"
#include "runtime/pef/CompileCommand.h"

#include <future>

namespace kiln {

/// Image models have no tokenizer, and CTC models have their own kind of vocabulary.
static bool hasTokenizer(const pef::ProgramT &program) {
  return readsText(*program.model) || hasDecoder(program);
}

/// An embedding artifact plans memory only for the length limit of the checkpoint given at compile
/// time. Another checkpoint may have a higher limit.
static void requireRoomForText(const pef::ProgramT &program, const pef::ModelT &described,
                               const NamedTokenizerFiles &tokenizer,
                               const std::string &checkpoint) {
  uint32_t wanted = findLongestText(*described.text, tokenizer.files, longestSequence(described));
  if (described.embedding && wanted > described.max_seq_length &&
      !program.sources->overrides_length)
    throw badInput("the checkpoint '{}' cuts a text at {} tokens, and the artifact takes at most "
                   "{}; give --max_seq_length {}, or compile one for this checkpoint with:\n  {}",
                   checkpoint, wanted, described.max_seq_length, described.max_seq_length,
                   compileCommand(program, {{"model_name_or_path", checkpoint}}));
}

static void requestTokenTypes(pef::TextInputT &text) {
  std::string &given = text.tokenizer_arguments;
  Json arguments = given.empty() ? Json() : parseJson(given, "the tokenizer's arguments");
  arguments["model_input_names"] = {"input_ids", "token_type_ids", "attention_mask"};
  given = arguments.dump();
}

void requireRunnable(const Artifact &artifact) {
  if (pef::isAutograd(artifact.program()))
    throw badInput("'{}' holds the forward and backward passes that `kiln.optimize` calls on "
                   "PyTorch's own weights, so it can neither run nor train by itself; to run the "
                   "model, compile it with --inference",
                   artifact.path().string());
}

void requireTrainable(const Artifact &artifact) {
  requireRunnable(artifact);
  if (pef::isBareModule(*artifact.program().model))
    throw badInput("'{}' was imported from PyTorch and has no task, so it has no loss to train "
                   "with; train the module in PyTorch through `kiln.optimize`",
                   artifact.path().string());
}

LoadedModel::LoadedModel(const Artifact &artifact, const LoadOptions &options, bool withTokenizer)
    : file(artifact), deviceMesh(artifact, options.resources, options.world) {
  requireRunnable(artifact);
  // Verify every embedded file now, so that corruption does not first show when the model is saved.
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
  if (options.forcesTokenTypes)
    requestTokenTypes(*described.text);
  if (described.signal ? described.signal->kind != pef::SignalKind::Image : readsText(described))
    tokenizerSource = sources.findTokenizer();
  if (boundCheckpoint && !options.maxSeqLength)
    requireRoomForText(program(), described, tokenizerSource, boundCheckpoint->name());
  rowLength = options.maxSeqLength.value_or(described.max_seq_length);
  textLength = options.maxSeqLength.value_or(
      getDefaultLength(program(), *described.text, tokenizerSource.files));

  withTokenizer &= hasTokenizer(program());
  std::future<void> tokenizer;
  if (withTokenizer)
    tokenizer = std::async(std::launch::async, &LoadedModel::loadTokenizer, this);
  loadWeights(options, sources.ignoresMismatchedSizes());
  bool predicts = pef::findRole(program().entry_points, pef::EntryRole::Predict) != nullptr;
  entry.emplace(deviceMesh, predicts ? pef::EntryRole::Predict : pef::EntryRole::Forward);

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

void LoadedModel::loadWeights(const LoadOptions &options, bool ignoresMismatchedSizes) {
  if (boundCheckpoint) {
    CheckpointParameters parameters(program(), *boundCheckpoint,
                                    {options.seed, ignoresMismatchedSizes});
    deviceMesh.bind(parameters);
    if (described.lora)
      described.lora->frozen_checksum =
          hashFrozenWeights(program(), parameters, deviceMesh.device().pool());
    randomParameters = parameters.initializedNames();
    return;
  }
  deviceMesh.mapWeights();
  randomParameters = listMissingParameters(program());
  if (options.hasSeed)
    reinitializeParameters(options.seed);
}

/// A trainable parameter that was randomly initialized at compile time is initialized again from
/// the run's seed.
void LoadedModel::reinitializeParameters(uint64_t seed) {
  RandomParameters random(seed);
  for (const auto &parameter : program().parameters) {
    if (parameter->origin == pef::Origin::Checkpoint || parameter->gradient < 0)
      continue;
    std::vector<float> elements(*pef::elementCount(parameter->shape));
    random.read(*parameter, elements, deviceMesh.device().pool());
    writeFullTensor(deviceMesh, *parameter, &pef::ParameterT::master,
                    [&](std::span<float> chunk, size_t first) {
                      std::ranges::copy(std::span(elements).subspan(first, chunk.size()),
                                        chunk.begin());
                    });
  }
}

void LoadedModel::requireTrainedWeights() const {
  if (!randomParameters.empty())
    throw badInput(
        "the checkpoint '{}' does not contain {}, so the model's outputs would be random noise. "
        "Train it, or give a checkpoint that was trained for {} as --model_name_or_path",
        boundCheckpoint ? boundCheckpoint->name() : described.source, listNames(randomParameters),
        described.task);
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
  if (feed().entryPoint() == pef::EntryRole::Forward)
    return *entry;
  return plainEntry ? *plainEntry : plainEntry.emplace(deviceMesh, pef::EntryRole::Forward);
}

} // namespace kiln
