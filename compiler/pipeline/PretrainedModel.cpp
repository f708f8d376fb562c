// Joins a model's files with its definition.
#include "compiler/pipeline/PretrainedModel.h"

#include "compiler/pipeline/ImportedPretrainedModel.h"
#include "runtime/io/model/ModelConfig.h"
#include "runtime/io/model/ProcessorFiles.h"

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

TaskChoice chooseTask(Backbone backbone, const CompileSettings &settings) {
  FrontendSettings frontend = settings.frontend;
  const TrainingDataSettings &data = settings.trainingData;
  if (!frontend.taskName && isPretrainedOnly(backbone))
    frontend.taskName = findTaskInData(data);
  const CompiledTask &task = frontend.taskName ? getNamedTask(*frontend.taskName, backbone.encoder)
                                               : getSavedTask(backbone);
  frontend.labels = chooseLabels(task.labelUnit, backbone.config, frontend.phase, data);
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
