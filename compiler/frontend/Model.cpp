// The tables of model families and tasks.
#include "compiler/frontend/Model.h"

#include "compiler/frontend/SentenceModules.h"
#include "runtime/base/Error.h"

namespace kiln {

struct CompiledTask {
  llvm::StringRef name;
  /// The end of the class names in `transformers`. Empty where each family has its own.
  llvm::StringRef suffix;
  Head (*define)(const Encoder &, Config &, const CompileOptions &);
  bool readsText = true;

  std::string getSuffix(const Encoder &encoder) const {
    if (!readsText)
      return encoder.soleSuffix;
    return suffix.empty() ? encoder.causalSuffix : suffix.str();
  }
};

static constexpr std::pair<llvm::StringRef, Encoder (*)(Config &)> families[] = {
    {"bert", defineBert},           {"distilbert", defineDistilBert},
    {"roberta", defineRoberta},     {"xlm-roberta", defineXlmRoberta},
    {"camembert", defineCamembert}, {"electra", defineElectra},
    {"mpnet", defineMpNet},         {"vit", defineVit},
    {"deit", defineDeit},           {"wav2vec2", defineWav2Vec2},
    {"whisper", defineWhisper},
};

// An architecture gets the first task whose suffix it has.
static constexpr CompiledTask tasks[] = {
    {"squad", "ForQuestionAnswering", defineQuestionAnswering},
    {"squad_v2", "ForQuestionAnswering", defineQuestionAnswering},
    {"text-classification", "ForSequenceClassification", defineTextClassifier},
    {"token-classification", "ForTokenClassification", defineTokenClassifier},
    {"fill-mask", "ForMaskedLM", defineMaskedLm},
    {"causal-lm", "", defineCausalLm},
    {"feature-extraction", "Model", defineEmbedder},
    {"image-classification", "", defineImageClassifier, false},
    {"automatic-speech-recognition", "", defineRecognizer, false},
};

static Encoder defineEncoder(const std::string &family, Config &config) {
  for (auto [name, define] : families)
    if (name == family)
      return define(config);
  std::string architecture = config.getArchitecture();
  throw badInput("the model_type '{:.80}'{} is not supported. Kiln compiles {}", family,
                 architecture.empty() ? "" : fmt::format(" of {:.80}", architecture),
                 llvm::join(llvm::make_first_range(families), ", "));
}

static const CompiledTask *findTask(std::optional<std::string> name, Config &config,
                                    const Encoder &encoder) {
  std::string architecture = config.getArchitecture();
  // Such a folder's config may still name the head that its encoder was pretrained with.
  if (!name && isSentenceTransformer(config))
    name = "feature-extraction";
  if (!encoder.soleTask.empty() && name.value_or(encoder.soleTask) != encoder.soleTask)
    throw badInput("--task_name is {}, but Kiln compiles only {} for {}", *name, encoder.soleTask,
                   encoder.className);
  if (!encoder.soleTask.empty())
    name = encoder.soleTask;
  for (const CompiledTask &task : tasks) {
    if (name == task.name && !task.readsText && encoder.soleTask.empty())
      throw badInput("--task_name is {}, but {} reads text", *name, encoder.className);
    if (name ? task.name == *name
             : task.readsText && architecture.ends_with(task.getSuffix(encoder)))
      return &task;
  }
  std::string names = llvm::join(llvm::map_range(tasks, std::mem_fn(&CompiledTask::name)), ", ");
  if (name)
    throw badInput("--task_name {} is not supported. Kiln compiles {}", *name, names);
  throw badInput("the config's architecture, '{:.80}', names no task that Kiln compiles. Give "
                 "--task_name, one of {}",
                 architecture, names);
}

static void refuseFlagsOfOtherHeads(const Head &head, const CompiledTask &task,
                                    const CompileOptions &options) {
  auto refuse = [&](bool isIdle, const char *flag, const char *owner) {
    if (isIdle)
      throw badInput("{} is for {}, and the task is {}. Drop the flag, or give --task_name", flag,
                     owner, task.name.str());
  };
  refuse(options.numLabels && head.labels.names.empty(), "--num_labels", "classification");
  refuse(options.pooling && !head.embedding, "--pooling", "feature-extraction");
  refuse(options.normalize == true && !head.embedding, "--normalize", "feature-extraction");
}

Model::Model(Config givenConfig, const CompileOptions &options)
    : config(std::move(givenConfig)), family(config.getModelType()),
      encoder(defineEncoder(family, config)), task(findTask(options.taskName, config, encoder)),
      head(task->define(encoder, config, options)), phase(options.phase),
      maxSeqLength(options.maxSeqLength.value_or(
          std::min(head.defaultLength, encoder.getLongestSequence()))),
      initializerRange(config.getInitializerRange()) {
  config.checkOverrides();
  refuseFlagsOfOtherHeads(head, *task, options);
  if (encoder.isLengthFixed && maxSeqLength != encoder.positions)
    throw badInput(
        "--max_seq_length is {}, but this model's input always has {} rows. Drop the flag",
        maxSeqLength, encoder.positions);
  if (maxSeqLength > encoder.getLongestSequence())
    throw badInput("--max_seq_length {} is more than the model's max_position_embeddings allow. "
                   "Give at most {}",
                   maxSeqLength, encoder.getLongestSequence());
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  outline = buildGraph(&context, maxSeqLength, /*decide=*/nullptr).outline;
}

std::string Model::getConfigText() const {
  return config.getValues().dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

ModelGraph Model::buildGraph(mlir::MLIRContext *context, int64_t tokenBudget,
                             std::function<graph::DecisionsAttr(const OpSite &)> decide) const {
  GraphBuilder builder(context, {phase, maxSeqLength, tokenBudget, std::move(decide)},
                       initializerRange);
  head.build(builder);
  return builder.finish();
}

std::unique_ptr<pef::ModelT> Model::describe(std::string source) const {
  auto model = std::make_unique<pef::ModelT>();
  model->source = std::move(source);
  model->family = family;
  model->architecture = encoder.className + task->getSuffix(encoder);
  model->prefix = encoder.prefix;
  model->task = task->name;
  model->max_seq_length = maxSeqLength;
  model->vocabulary_size = encoder.vocabulary;
  model->token_types = encoder.tokenTypes;
  model->positions = encoder.positions;
  model->uncounted_id = encoder.uncountedId;
  model->labels = head.labels.names;
  model->problem_type = head.labels.problem;
  if (head.embedding)
    model->embedding = std::make_unique<pef::EmbeddingT>(*head.embedding);
  for (const pef::SettingT &setting : config.getShapingKeys())
    model->config.push_back(std::make_unique<pef::SettingT>(setting));
  return model;
}

} // namespace kiln
