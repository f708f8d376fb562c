// The table of model families, and the description of a model.
#include "compiler/frontend/Model.h"

#include "runtime/io/model/Description.h"
#include "runtime/io/model/ModelConfig.h"
#include "runtime/io/model/SentenceModules.h"
#include "runtime/io/model/StoredTensors.h"

namespace kiln {

struct ModelFamily {
  llvm::StringRef modelType;
  /// The start of its class names in `transformers`.
  llvm::StringRef className;
  Encoder (*define)(Config &);
  /// The start of its causal class's name, if that differs.
  llvm::StringRef causalClassName = className;
};

static constexpr ModelFamily families[] = {
    {"bert", "Bert", defineBert},
    {"distilbert", "DistilBert", defineDistilBert},
    {"roberta", "Roberta", defineRoberta},
    {"xlm-roberta", "XLMRoberta", defineXlmRoberta},
    {"camembert", "Camembert", defineXlmRoberta},
    {"electra", "Electra", defineElectra},
    {"mpnet", "MPNet", defineMpNet},
    {"modernbert", "ModernBert", defineModernBert},
    {"deberta-v2", "DebertaV2", defineDeberta},
    {"nomic_bert", "NomicBert", defineNomicBert},
    {"gte", "Gte", defineGte},
    {"qwen3", "Qwen3", defineQwen3},
    {"gemma3_text", "Gemma3Text", defineGemma3, "Gemma3"},
    {"vit", "ViT", defineVit},
    {"deit", "DeiT", defineDeit},
    {"wav2vec2", "Wav2Vec2", defineWav2Vec2},
    {"whisper", "Whisper", defineWhisper},
};

std::vector<std::string> listFrontEnds() {
  std::vector<std::string> types;
  for (const ModelFamily &family : families)
    types.push_back(family.modelType.str());
  return types;
}

Backbone defineBackbone(Config config) {
  std::string modelType = config.getModelType();
  const ModelFamily *family = std::ranges::find(families, modelType, &ModelFamily::modelType);
  assert(family != std::end(families));
  Encoder encoder = family->define(config);
  encoder.className = family->className;
  encoder.causalClassName = family->causalClassName;

  // Old checkpoints mix the families' names, as in a camembert that is a RobertaForMaskedLM.
  std::string architecture = config.getArchitecture();
  llvm::StringRef suffix = architecture;
  for (const ModelFamily &any : families)
    if (suffix.consume_front(any.className) || suffix.consume_front(any.causalClassName))
      break;
  return {std::move(config), std::move(modelType), std::move(encoder), suffix.str()};
}

pef::ModelT Encoder::describeNames() const {
  pef::ModelT model;
  model.prefix = prefix;
  for (const Renaming &renaming : renamings)
    model.renamings.push_back(std::make_unique<pef::RenamingT>(
        pef::RenamingT{.stored = renaming.stored, .names = renaming.names}));
  return model;
}

/// Gives the encoder the prefix that it has under the task's head.
static Encoder withPrefixOf(const CompiledTask &task, Encoder encoder) {
  if (task.define == defineQuestionAnswering && !encoder.spanPrefix.empty())
    encoder.renamings.push_back(
        {std::exchange(encoder.prefix, encoder.spanPrefix), {encoder.spanPrefix}});
  return encoder;
}

ModelWithHead::ModelWithHead(Backbone backbone, const CompiledTask &chosenTask,
                             std::span<const TokenizerFile> tokenizer,
                             const FrontendSettings &settings)
    : config(std::move(backbone.config)), family(std::move(backbone.family)),
      encoder(withPrefixOf(chosenTask, std::move(backbone.encoder))), task(&chosenTask),
      labels(settings.labels), head(task->define(encoder, config, settings)),
      text(readTextInput(config.getDirectory(), task->name)), phase(settings.phase),
      loss(settings.loss), labelSmoothing(settings.labelSmoothing),
      initializerRange(encoder.isImported() ? 0 : config.getInitializerRange()),
      tiesWeights(config.tiesWeights(encoder.tiesWeightsByDefault)) {
  if (task->labelUnit != LabelUnit::None)
    config.setLabels(labels.names, labels.problem);
  // A sentence-transformers model truncates its input, so no memory is planned beyond its limit.
  int64_t length =
      std::min({head.defaultLength, encoder.usualLength, encoder.getLongestSequence()});
  if (head.embedding && (!config.getDirectory().modules.empty() || text.token_rules))
    length = findLongestText(text, tokenizer, length);
  maxSeqLength = settings.maxSeqLength.value_or(length);
  config.checkOverrides();
  if (task->define != defineEmbedder &&
      (settings.pooling ||
       (head.embedding ? settings.normalize.has_value() : settings.normalize == true)))
    refuseFlagOfOtherTask(settings.pooling ? "--pooling" : "--normalize", "feature-extraction",
                          *task);
  if (labelSmoothing > 0 && head.labelKind != pef::LabelKind::Class &&
      head.labelKind != pef::LabelKind::Token)
    throw badInput("--label_smoothing_factor needs one class for each text, image or token, which "
                   "{} does not have. Drop the flag",
                   labels.problem.empty() ? task->name.str() : labels.problem);
  if (encoder.isLengthFixed && maxSeqLength != encoder.positions)
    throw badInput(
        "--max_seq_length is {}, but this model's input always has {} rows. Drop the flag",
        maxSeqLength, encoder.positions);
  if (maxSeqLength > encoder.getLongestSequence())
    throw badInput("--max_seq_length {} is more than the model's max_position_embeddings allow. "
                   "Give at most {}",
                   maxSeqLength, encoder.getLongestSequence());
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  ModelGraph graph = buildGraph(&context, maxSeqLength, /*decide=*/nullptr);
  outline = std::move(graph.outline);
  countsRows = graph.interface.countsRows;
  if (settings.embedsCheckpoint && breaksTies(graph.interface.parameters)) {
    tiesWeights = false;
    config.untieWeights();
  }
}

/// `from_pretrained` leaves tensors untied if they are stored with different values.
bool ModelWithHead::breaksTies(llvm::ArrayRef<pef::ParameterT> parameters) const {
  auto isTied = [](const pef::ParameterT &parameter) { return !parameter.aliases.empty(); };
  if (llvm::none_of(parameters, isTied))
    return false;
  StoredTensors stored(config.getDirectory(), encoder.describeNames());
  return llvm::any_of(parameters, [&](const auto &one) { return stored.breaksTie(one); });
}

std::string ModelWithHead::getConfigText() const {
  return config.getValues().dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

ModelGraph
ModelWithHead::buildGraph(mlir::MLIRContext *context, int64_t tokenBudget,
                          std::function<graph::DecisionsAttr(const OpSite &)> decide) const {
  GraphOptions options{phase, maxSeqLength, tokenBudget, tiesWeights, std::move(decide)};
  options.labelSmoothing = labelSmoothing;
  options.masksKeys = head.embedding && head.embedding->masks_expansion;
  // The outputs may take as much memory as hidden states of this width.
  constexpr int64_t usualWidth = 1024;
  options.maxSequences = std::clamp<int64_t>(tokenBudget * usualWidth / head.valuesPerSequence, 1,
                                             options.maxSequences);
  GraphBuilder builder(context, encoder.isImported() ? encoder.adapt(options) : options,
                       initializerRange);
  head.build(builder);
  return builder.finish();
}

std::unique_ptr<pef::ModelT> ModelWithHead::describe(std::string source) const {
  auto model = std::make_unique<pef::ModelT>(encoder.describeNames());
  model->source = std::move(source);
  model->family = family;
  model->architecture =
      (task->define == defineCausalLm ? encoder.causalClassName : encoder.className) +
      task->getSuffix(encoder);
  model->task = task->name;
  model->max_seq_length = maxSeqLength;
  model->vocabulary_size = encoder.vocabulary;
  model->token_types = encoder.tokenTypes;
  model->positions = encoder.positions;
  model->uncounted_id = encoder.uncountedId;
  model->first_position = encoder.getFirstPosition();
  if (encoder.signal)
    model->signal = std::make_unique<pef::SignalInputT>(*encoder.signal);
  model->label_kind = head.labelKind;
  model->batch_loss = loss;
  model->label_smoothing = labelSmoothing;
  model->shifts_labels = head.shiftsLabels;
  model->has_window = countsRows;
  model->classified_rows = head.classifiedRows.kind;
  model->skipped_id = head.classifiedRows.skippedId;
  model->labels = labels.names;
  model->problem_type = labels.problem;
  if (head.embedding)
    model->embedding = std::make_unique<pef::EmbeddingT>(*head.embedding);
  model->text = std::make_unique<pef::TextInputT>(text);
  const ModelDirectory &directory = config.getDirectory();
  if (task->name == "text-classification")
    model->score_function = readScoreFunction(directory, config.getObject());
  if (directory.adapter)
    model->adapter_base = directory.base.name();
  for (const pef::SettingT &setting : config.getShapingKeys())
    model->config.push_back(std::make_unique<pef::SettingT>(setting));
  return model;
}

} // namespace kiln
