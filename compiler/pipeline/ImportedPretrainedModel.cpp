// The task and the labels are chosen first, because they decide which class PyTorch exports.
#include "compiler/pipeline/ImportedPretrainedModel.h"

#include "compiler/exporter/SampleCheck.h"
#include "compiler/pipeline/ImportedEncoder.h"
#include "compiler/pipeline/Lora.h"
#include "runtime/io/media/ProcessorConfig.h"
#include "runtime/io/model/AdaptedParameters.h"
#include "runtime/io/model/CheckpointParameters.h"
#include "runtime/io/model/Description.h"
#include "runtime/io/model/ModelConfig.h"
#include "runtime/io/model/SentenceModules.h"

#include "llvm/ADT/StringSet.h"
#include "llvm/Support/Regex.h"

namespace kiln {
namespace {

/// Takes the weights from the .pt2 file, except those that another source is assigned.
class MixedParameters : public ParameterSource {
public:
  explicit MixedParameters(std::unique_ptr<ParameterSource> file) : file(std::move(file)) {}

  void assign(const std::string &name, std::shared_ptr<ParameterSource> source) {
    others[name] = std::move(source);
  }

  void read(const pef::ParameterT &parameter, std::span<float> elements,
            ThreadPool &pool) override {
    getSource(parameter).read(parameter, elements, pool);
  }
  const float *borrow(const pef::ParameterT &parameter) override {
    return getSource(parameter).borrow(parameter);
  }
  void release(const pef::ParameterT &parameter) override {
    getSource(parameter).release(parameter);
  }

private:
  ParameterSource &getSource(const pef::ParameterT &parameter) const {
    auto found = others.find(parameter.name);
    return found == others.end() ? *file : *found->second;
  }

  std::unique_ptr<ParameterSource> file;
  std::map<std::string, std::shared_ptr<ParameterSource>> others;
};

class ImportedPretrainedModel : public PretrainedModel {
public:
  /// `exported` is null if the user gave the .pt2 file.
  ImportedPretrainedModel(Sources sources, ModelWithHead model,
                          std::shared_ptr<const Export> exported,
                          std::shared_ptr<const ImportedModel> imported)
      : PretrainedModel(std::move(sources), std::move(model)), exported(std::move(exported)),
        imported(std::move(imported)) {}

  bool isImported() const override { return true; }

  void resolveUnpad(Decision<bool> &unpad) const override {
    constexpr std::string_view reason = "a task runs an imported model on each sequence alone";
    if (!unpad.value && unpad.stated)
      throw badInput("{}: unpad cannot be false, because {}", unpad.origin, reason);
    if (!unpad.value)
      unpad.resolve(true, reason);
  }

  ModelGraph buildGraph(mlir::MLIRContext *context, int64_t tokenBudget,
                        std::function<graph::DecisionsAttr(const OpSite &)> decide) const override {
    ModelGraph graph = PretrainedModel::buildGraph(context, tokenBudget, std::move(decide));
    llvm::StringSet<> transposed;
    for (const LinearLayer &layer : findLinearLayers(*graph.module))
      if (layer.isTransposed)
        transposed.insert(layer.path + ".weight");
    for (pef::ParameterT &parameter : graph.interface.parameters) {
      parameter.is_transposed = transposed.contains(parameter.name);
      const ExportedTensor *tensor = findTensor(parameter);
      if (!tensor)
        continue;
      parameter.in_head = tensor->isInHead;
      if (!tensor->storedName.empty())
        parameter.stored_names = {tensor->storedName};
      parameter.initializer = tensor->initializer.value_or(parameter.initializer);
      parameter.deviation = tensor->deviation;
      parameter.zero_row = tensor->zeroRow;
    }
    return graph;
  }

  std::unique_ptr<pef::ModelT> describe() const override {
    std::unique_ptr<pef::ModelT> described = PretrainedModel::describe();
    described->architecture = exported ? exported->className : imported->getClassName();
    // The ports are the task's, so none belongs to an operand.
    described->signature = std::make_unique<pef::SignatureT>();
    // The sample's outputs are those of each sequence alone, so its padding may be dropped.
    if (!isForCheck)
      described->signature->padding_reason = imported->getSignature().padding_reason;
    described->signature->excluded_lengths = imported->getSignature().excluded_lengths;
    // Any layer may find a token's neighbours by their rows.
    described->has_window = true;
    return described;
  }

  std::unique_ptr<ParameterSource> openParameters(pef::ProgramT &program) const override {
    auto parameters = std::make_unique<MixedParameters>(imported->openParameters());
    assignSentenceModules(*parameters, program);
    if (isForCheck)
      return parameters;
    assignRandomParameters(*parameters, program);
    // A .pt2 file that the user gave has all the weights that its model ran with.
    if (!exported || !getCheckpoint() || !getCheckpoint()->adapter)
      return parameters;
    return std::make_unique<AdaptedParameters>(std::move(parameters), program, *getCheckpoint());
  }

  std::vector<std::string> findMissing(llvm::ArrayRef<pef::ParameterT> parameters) const override {
    std::vector<std::string> missing;
    for (const pef::ParameterT &parameter : parameters)
      if (const ExportedTensor *tensor = findTensor(parameter);
          tensor && tensor->initializer && sources.hasCheckpoint())
        missing.push_back(parameter.name);
    return missing;
  }

  void check(const CheckBuilder &build) const override {
    if (!exported)
      return;
    ImportedPretrainedModel copy(*this);
    copy.model.dropTraining();
    copy.isForCheck = true;
    std::filesystem::path artifact = exported->pathOf("check.pef");
    build(copy, artifact);
    checkOnSample(*exported, artifact);
  }

private:
  const ExportedTensor *findTensor(const pef::ParameterT &parameter) const {
    if (!exported)
      return nullptr;
    auto found = exported->tensors.find(parameter.name);
    return found == exported->tensors.end() ? nullptr : &found->second;
  }

  /// The Dense modules of sentence-transformers have checkpoints of their own.
  void assignSentenceModules(MixedParameters &parameters, const pef::ProgramT &program) const {
    if (!program.model->embedding)
      return;
    pef::ProgramT modules;
    modules.model = std::make_unique<pef::ModelT>(*program.model);
    for (const auto &step : program.model->embedding->steps)
      for (const auto &parameter : program.parameters)
        if (parameter->name.starts_with(step->directory + "/"))
          modules.parameters.push_back(std::make_unique<pef::ParameterT>(*parameter));
    if (modules.parameters.empty())
      return;
    std::shared_ptr<ParameterSource> stored = sources.openParameters(modules);
    for (const auto &parameter : modules.parameters)
      parameters.assign(parameter->name, stored);
  }

  /// Kiln draws them itself, so that they are the same as when a run draws them from that seed.
  void assignRandomParameters(MixedParameters &parameters, pef::ProgramT &program) const {
    uint64_t seed = sources.getSettings().seed;
    auto random = std::make_shared<RandomParameters>(seed);
    std::vector<std::string> initialized, lacking;
    std::optional<Adapter> adapter;
    if (const ModelDirectory &directory = sources.getDirectory(); directory.adapter)
      adapter.emplace(directory.transformer, *directory.adapter);
    for (const auto &parameter : program.parameters) {
      if (parameter->origin == pef::Origin::NewAdapter)
        parameters.assign(parameter->name, random);
      const ExportedTensor *tensor = findTensor(*parameter);
      if (!tensor || !tensor->initializer || (tensor->isFixed && !sources.hasCheckpoint()) ||
          (adapter && adapter->replaces(parameter->name)))
        continue;
      if (tensor->isResized && !sources.getSettings().ignoreMismatchedSizes)
        throw badInput(
            "the checkpoint's tensor '{}' has another shape than the model needs; check "
            "its config.json, or give --ignore_mismatched_sizes to initialize it randomly",
            parameter->name);
      parameter->origin = sources.hasCheckpoint() ? pef::Origin::Missing : pef::Origin::Config;
      parameters.assign(parameter->name, random);
      if (sources.hasCheckpoint())
        (tensor->isInHead || tensor->isResized ? initialized : lacking).push_back(parameter->name);
    }
    if (!lacking.empty())
      throw lackingTensorsError(sources.getName(), lacking, program.model->family);
    warnOfInitializedTensors(sources.getName(), initialized, seed);
  }

  std::shared_ptr<const Export> exported;
  std::shared_ptr<const ImportedModel> imported;
  /// The check needs the very weights that PyTorch ran with, even the random ones.
  bool isForCheck = false;
};

/// The end of a class's name that gives its task, as the front ends spell it.
std::string findClassSuffix(llvm::StringRef architecture) {
  if (llvm::SmallVector<llvm::StringRef> match;
      llvm::Regex("For[A-Z].*").match(architecture, &match))
    return match[0].str();
  if (architecture.ends_with("LMHeadModel"))
    return architecture.ends_with("WithLMHeadModel") ? "ForMaskedLM" : "ForCausalLM";
  return architecture.ends_with("Model") ? "Model" : "";
}

/// Chooses the task for a model whose encoder is not yet known.
TaskChoice chooseImportedTask(Config config, CompileSettings settings) {
  std::string modelType = config.getModelType();
  std::string suffix = findClassSuffix(config.getArchitecture());
  std::optional<std::string> &task = settings.frontend.taskName;
  if (task == "automatic-speech-recognition")
    throw badInput("Kiln has no speech recognition for an exported model. It has front ends for "
                   "Wav2Vec2 and Whisper");
  const Json &values = config.getValues();
  bool hasImageKeys = values.contains("image_size") || values.contains("num_channels");
  bool readsImages =
      task ? task->starts_with("image-")
           : suffix == "ForImageClassification" || (hasImageKeys && !values.contains("vocab_size"));
  const TrainingDataSettings &data = settings.trainingData;
  if (!task && readsImages && suffix == "Model" && settings.frontend.phase == Phase::Inference &&
      !data.numLabels && data.file.empty() && data.dataset.name.empty())
    task = "image-feature-extraction";

  Encoder encoder{.className = modelType};
  if (readsImages) {
    encoder.soleTask = "image-classification";
    encoder.soleSuffix = "ForImageClassification";
  }
  TaskChoice choice =
      chooseTask({std::move(config), modelType, std::move(encoder), suffix}, settings);
  if (choice.task->labelUnit != LabelUnit::None)
    choice.backbone.config.setLabels(choice.frontend.labels.names, choice.frontend.labels.problem);
  return choice;
}

bool givesTokenTypes(const Sources &sources) {
  if (sources.getTokenizerFiles().empty())
    return false;
  Tokenizer tokenizer(sources.getTokenizerFiles(), sources.getName());
  std::vector<Token> text = tokenizer.tokenize("a");
  return llvm::any_of(tokenizer.encode(text, text).types, [](int32_t type) { return type != 0; });
}

std::shared_ptr<const Export> exportModel(const Sources &sources, const TaskChoice &choice,
                                          const CompileSettings &settings) {
  const Config &config = choice.backbone.config;
  ExportRequest request{.config = config.getValues(),
                        .newKeys = config.listUnknownOverrides(),
                        .task = choice.task->name.str(),
                        .overridesTask = settings.frontend.taskName.has_value(),
                        .isForTraining = settings.frontend.phase == Phase::Train,
                        .hasWeights = sources.hasCheckpoint(),
                        .trustsRemoteCode = settings.exported.trustsRemoteCode,
                        // An adapter may replace a head with one of another size.
                        .ignoresMismatchedSizes =
                            settings.sources.ignoreMismatchedSizes || config.getDirectory().adapter,
                        .seed = settings.sources.seed,
                        .maxLength = settings.frontend.maxSeqLength,
                        .frontEnds = llvm::join(listFrontEnds(), ", ")};
  auto read = std::bind_front(&ModelDirectory::readProcessorFile, &config.getDirectory());
  if (choice.task->readsText)
    request.hasTokenTypes = givesTokenTypes(sources);
  else if (hasProcessorConfig(read, ProcessorKind::Image))
    request.processor = readProcessorConfig(read, ProcessorKind::Image, "processors.image").json();
  return std::make_shared<Export>(request, config.getDirectory(), sources.getHub());
}

/// Zero if the config gives no limit under one of its usual names.
int64_t findPositions(const Config &config) {
  for (const char *key : {"max_position_embeddings", "n_positions"})
    if (Json value = config.getValues().value(key, Json()); value.is_number_unsigned())
      return std::min<uint64_t>(value.get<uint64_t>(), maxPositions);
  return 0;
}

/// The default of --max_seq_length. `positions` is zero if the model's own limit is unknown.
int64_t getUsualLength(const Sources &sources, const TaskChoice &choice, int64_t positions) {
  constexpr int64_t spanLength = 384, unknownLength = 512, longestDefault = 1024;
  pef::TextInputT text = readTextInput(choice.backbone.config.getDirectory(), choice.task->name);
  int64_t limit = findLengthLimit(text, sources.getTokenizerFiles())
                      .value_or(positions > 0 ? positions : unknownLength);
  int64_t usual = choice.task->define == defineQuestionAnswering ? spanLength : longestDefault;
  // sentence-transformers truncates at its own limit, however high that is.
  usual = text.max_length > 0 ? limit : std::min(limit, usual);
  return positions > 0 ? std::min(usual, positions) : usual;
}

std::shared_ptr<const ImportedModel>
importForTask(const std::filesystem::path &path, ImportSettings reading, const CompiledTask &task) {
  auto imported = std::make_shared<ImportedModel>(path, reading);
  reading.outputs = findTaskOutputs(imported->getSignature(), task);
  if (reading.outputs.size() == imported->getSignature().outputs.size())
    return imported;
  return std::make_shared<ImportedModel>(path, reading);
}

} // namespace

std::unique_ptr<Model> importPretrainedModel(Sources sources, Config config,
                                             const CompileSettings &settings) {
  TaskChoice choice = chooseImportedTask(std::move(config), settings);
  const CompiledTask &task = *choice.task;
  const std::optional<std::filesystem::path> &given = settings.exported.program;
  Json overrides = parseConfigOverrides(settings.sources.configOverrides);
  for (const auto &item : overrides.items())
    if (given && item.key() != "problem_type")
      throw badInput("--config_overrides cannot change {:.80}, because the graph of "
                     "--exported_program is fixed",
                     item.key());
  std::shared_ptr<const Export> exported = given ? nullptr : exportModel(sources, choice, settings);

  int64_t positions = std::min(
      exported ? exported->positions : findPositions(choice.backbone.config), maxPositions);
  Encoder &encoder = choice.backbone.encoder;
  encoder.positions = positions > 0 ? positions : maxPositions;
  encoder.isCausal = !exported || exported->isCausal;
  encoder.prefix = exported ? exported->prefix : "";
  // ModelWithHead reports a --max_seq_length that is more than the model's positions.
  std::optional<int64_t> &length = choice.frontend.maxSeqLength;
  ImportSettings reading{.usualLength = getUsualLength(sources, choice, positions),
                         .runsAlone = true};
  if (length && task.readsText)
    reading.maxLength = std::min(*length, encoder.positions);
  std::shared_ptr<const ImportedModel> imported =
      importForTask(given ? *given : exported->getProgram(), reading, task);
  // The importer has mapped the file, and an interrupt must not leave it behind.
  if (exported)
    std::filesystem::remove(exported->getProgram());
  // The program may take fewer tokens than its config says. If neither gives a limit, only the
  // compiled length is known to hold.
  if (positions == 0 || (!length && imported->getMaxLength() < reading.usualLength))
    encoder.positions = imported->getMaxLength();
  length = length.value_or(imported->getMaxLength());
  defineImportedEncoder(encoder, imported, task, std::ssize(choice.frontend.labels.names));

  choice.backbone.config.recordAllKeys();
  choice.frontend.embedsCheckpoint = false;
  ModelWithHead model(std::move(choice.backbone), task, sources.getTokenizerFiles(),
                      choice.frontend);
  return std::make_unique<ImportedPretrainedModel>(std::move(sources), std::move(model),
                                                   std::move(exported), std::move(imported));
}

std::unique_ptr<pef::ModelT> resolveImportedFiles(const Sources &sources, Config config,
                                                  const CompileSettings &settings) {
  TaskChoice choice = chooseImportedTask(std::move(config), settings);
  const ModelDirectory &directory = choice.backbone.config.getDirectory();
  if (settings.exported.trustsRemoteCode)
    findModelCode(choice.backbone.config.getValues(), directory, sources.getHub());
  // A model on the hub is known by its commit, and a directory by all of its model files.
  std::vector<RepositoryFiles> parts = {directory.root, directory.transformer, directory.base};
  for (const ListedModule &module : directory.modules)
    parts.push_back(directory.root.subfolder(module.path));
  std::error_code ignored;
  for (const RepositoryFiles &part : parts)
    if (std::optional<std::filesystem::path> path = part.localPath())
      for (const auto &entry : std::filesystem::directory_iterator(*path, ignored))
        if (std::string name = entry.path().filename(); isModelFileName(name))
          part.find(name);
  if (!settings.exported.program && sources.hasCheckpoint())
    Checkpoint weights(directory.base);
  if (directory.adapter)
    Checkpoint changes(directory.transformer, Checkpoint::adapterFiles);

  auto model = std::make_unique<pef::ModelT>();
  model->task = choice.task->name;
  model->labels = choice.frontend.labels.names;
  model->problem_type = choice.frontend.labels.problem;
  return model;
}

} // namespace kiln
