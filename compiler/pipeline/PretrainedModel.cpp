// Joins a model's files with its definition.
#include "compiler/pipeline/PretrainedModel.h"

#include "compiler/pipeline/ImportedPretrainedModel.h"
#include "runtime/io/model/ModelConfig.h"
#include "runtime/io/model/ProcessorFiles.h"
#include "runtime/io/model/StoredTensors.h"

namespace kiln {

std::map<std::string, std::string>
PretrainedModel::collectFiles(const pef::ProgramT &program) const {
  std::map<std::string, std::string> files = sources.collectFiles(program, model.getPhase());
  files["config.json"] = model.getConfigText();
  auto read = [&](std::string_view name) {
    auto file = files.find(std::string(name));
    return file == files.end() ? std::nullopt : std::optional(file->second);
  };
  // A randomly initialized model may be meant only for tensor input, with a size that differs from
  // its preprocessor's, so only a checkpoint is checked.
  if (sources.hasCheckpoint())
    checkProcessorFiles(*program.model, read, /*checksTokenizer=*/true);
  return files;
}

std::vector<std::string>
PretrainedModel::findMissing(llvm::ArrayRef<pef::ParameterT> parameters) const {
  std::vector<std::string> missing;
  if (!sources.hasCheckpoint() || !Checkpoint::isIn(sources.getDirectory().base))
    return missing;
  StoredTensors stored(sources.getDirectory(), *describe());
  for (const pef::ParameterT &parameter : parameters)
    if (const Tensor *tensor = stored.find(parameter).entry.tensor;
        tensor ? tensor->shape != parameter.shape : parameter.in_head)
      missing.push_back(parameter.name);
  return missing;
}

/// Whether the checkpoint gives a pair of texts one score.
static bool isReranker(Backbone &backbone) {
  return backbone.classSuffix == "ForSequenceClassification" &&
         backbone.config.getLabels().size() == 1;
}

TaskChoice chooseTask(Backbone backbone, const CompileSettings &settings) {
  FrontendSettings frontend = settings.frontend;
  const TrainingDataSettings &data = settings.trainingData;
  bool hasLoss = frontend.loss != pef::BatchLoss::None;
  if (!frontend.taskName && hasLoss)
    frontend.taskName = isReranker(backbone) ? "text-classification" : "feature-extraction";
  if (!frontend.taskName && isPretrainedOnly(backbone))
    frontend.taskName = findTaskInData(data);
  const CompiledTask &task = frontend.taskName ? getNamedTask(*frontend.taskName, backbone.encoder)
                                               : getSavedTask(backbone);
  if (task.define == defineSparseEmbedder || task.define == defineMultiVectorEmbedder) {
    if (frontend.phase == Phase::Train)
      throw badInput(
          "Kiln does not train the task {}. Add --inference, or give another --task_name",
          task.name.str());
    if (backbone.config.isImported())
      throw badInput("the task {} needs a family that Kiln has a front end for, and not a model "
                     "that is imported from PyTorch, as this {} would be",
                     task.name.str(), backbone.family);
  }
  if (hasLoss && task.name != "feature-extraction" && task.name != "text-classification")
    refuseFlagOfOtherTask("--loss", "embedders and rerankers", task);
  frontend.labels = hasLoss && task.labelUnit == LabelUnit::Text
                        ? chooseRerankerLabel(frontend.loss, backbone.config, data)
                        : chooseLabels(task.labelUnit, backbone.config, frontend.phase, data);
  if (data.numLabels && task.labelUnit == LabelUnit::None)
    refuseFlagOfOtherTask("--num_labels", "classification", task);
  return {std::move(backbone), &task, std::move(frontend)};
}

/// Reads the config for the front end that defines the model, or else for PyTorch.
static Config readConfig(const Sources &sources, const CompileSettings &settings) {
  JsonFile file = sources.readConfigFile();
  const std::string &overrides = settings.sources.configOverrides;
  Json values = file.contents.is_object() ? file.contents : Json::object();
  values.update(parseConfigOverrides(overrides));
  Json type = values.value("model_type", Json());
  bool runsOwnCode =
      settings.exported.trustsRemoteCode && !values.value("auto_map", Json()).empty();
  bool isImported =
      settings.exported.program || runsOwnCode ||
      (type.is_string() && !llvm::is_contained(listFrontEnds(), type.get<std::string>()));
  return {std::move(file), sources.getDirectory(), overrides, settings.frontend.phase, isImported};
}

static std::unique_ptr<Model> defineModel(Sources sources, Config config,
                                          const CompileSettings &settings) {
  TaskChoice choice = chooseTask(settings.defineBackbone(std::move(config)), settings);
  ModelWithHead model(std::move(choice.backbone), *choice.task, sources.getTokenizerFiles(),
                      choice.frontend);
  return std::make_unique<PretrainedModel>(std::move(sources), std::move(model));
}

std::unique_ptr<Model> openPretrainedModel(const CompileSettings &settings) {
  Sources sources(settings.sources);
  Config config = readConfig(sources, settings);
  auto open = config.isImported() ? importPretrainedModel : defineModel;
  return open(std::move(sources), std::move(config), settings);
}

std::unique_ptr<pef::ModelT> resolvePretrainedFiles(const CompileSettings &settings) {
  Sources sources(settings.sources);
  Config config = readConfig(sources, settings);
  if (config.isImported())
    return resolveImportedFiles(sources, std::move(config), settings);

  std::unique_ptr<Model> model = defineModel(std::move(sources), std::move(config), settings);
  pef::ProgramT program;
  program.model = model->describe();
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  ModelGraph graph = model->buildGraph(&context, model->getMaxSeqLength(), /*decide=*/nullptr);
  for (const pef::ParameterT &parameter : graph.interface.parameters)
    program.parameters.push_back(std::make_unique<pef::ParameterT>(parameter));
  model->collectFiles(program);
  if (settings.output.embedWeights || settings.calibration)
    model->openParameters(program);
  return std::move(program.model);
}

} // namespace kiln
