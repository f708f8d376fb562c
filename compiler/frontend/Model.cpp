// The tables of model families and tasks.
#include "compiler/frontend/Model.h"

#include "runtime/base/Error.h"

namespace kiln {

struct Task {
  llvm::StringRef name;
  /// The end of the class names in `transformers`.
  llvm::StringRef className;
  int64_t defaultLength;
  Head (*define)(const Encoder &, Config &);
};

static constexpr std::pair<llvm::StringRef, Encoder (*)(Config &)> families[] = {
    {"bert", defineBert},
    {"distilbert", defineDistilBert},
};

static constexpr Task tasks[] = {
    {"squad", "ForQuestionAnswering", 384, defineQuestionAnswering},
    {"squad_v2", "ForQuestionAnswering", 384, defineQuestionAnswering},
    {"fill-mask", "ForMaskedLM", maxPositions, defineMaskedLm},
    {"causal-lm", "LMHeadModel", maxPositions, defineCausalLm},
};

static Encoder defineEncoder(const std::string &family, Config &config) {
  for (auto [name, define] : families)
    if (name == family)
      return define(config);
  throw badInput("the model_type '{:.80}' is not supported. Kiln compiles {}", family,
                 llvm::join(llvm::make_first_range(families), ", "));
}

static const Task *findTask(const std::optional<std::string> &name, llvm::StringRef architecture) {
  for (const Task &task : tasks)
    if (name ? task.name == *name : architecture.ends_with(task.className))
      return &task;
  std::string names = llvm::join(llvm::map_range(tasks, std::mem_fn(&Task::name)), ", ");
  if (name)
    throw badInput("--task_name {} is not supported. Kiln compiles {}", *name, names);
  throw badInput("the config's architecture, '{:.80}', names no task that Kiln compiles. Give "
                 "--task_name, one of {}",
                 architecture.str(), names);
}

Model::Model(Config givenConfig, const CompileOptions &options)
    : config(std::move(givenConfig)), family(config.getModelType()),
      encoder(defineEncoder(family, config)),
      task(findTask(options.taskName, config.getArchitecture())),
      head(task->define(encoder, config)), phase(options.phase),
      maxSeqLength(options.maxSeqLength.value_or(std::min(task->defaultLength, encoder.positions))),
      initializerRange(config.getInitializerRange()) {
  config.checkOverrides();
  if (maxSeqLength > encoder.positions)
    throw badInput("--max_seq_length {} is more than the model's max_position_embeddings. Give at "
                   "most {}",
                   maxSeqLength, encoder.positions);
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
  head(builder);
  return builder.finish();
}

std::unique_ptr<pef::ModelT> Model::describe(std::string source) const {
  auto model = std::make_unique<pef::ModelT>();
  model->source = std::move(source);
  model->family = family;
  model->architecture = encoder.className + task->className.str();
  model->prefix = encoder.prefix;
  model->task = task->name;
  model->max_seq_length = maxSeqLength;
  model->vocabulary_size = encoder.vocabulary;
  model->token_types = encoder.tokenTypes;
  model->positions = encoder.positions;
  for (const pef::SettingT &setting : config.getShapingKeys())
    model->config.push_back(std::make_unique<pef::SettingT>(setting));
  return model;
}

} // namespace kiln
