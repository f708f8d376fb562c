// Joins a model's files with its definition.
#include "compiler/pipeline/PretrainedModel.h"

#include "runtime/io/model/ProcessorFiles.h"

namespace kiln {
namespace {

ModelWithHead defineModel(const Sources &sources, const CompileSettings &settings) {
  FrontendSettings frontend = settings.frontend;
  const TrainingDataSettings &data = settings.trainingData;
  Backbone backbone = settings.defineBackbone(sources.readConfig(frontend.phase));
  if (!frontend.taskName && isPretrainedOnly(backbone))
    frontend.taskName = findTaskInData(data);
  const CompiledTask &task = frontend.taskName ? getNamedTask(*frontend.taskName, backbone.encoder)
                                               : getSavedTask(backbone);
  frontend.labels = chooseLabels(task.labelUnit, backbone.config, frontend.phase, data);

  ModelWithHead model(std::move(backbone), task, sources.getTokenizerFiles(), frontend);
  if (data.numLabels && task.labelUnit == LabelUnit::None)
    refuseFlagOfOtherTask("--num_labels", "classification", task);
  return model;
}

class PretrainedModel : public Model {
public:
  explicit PretrainedModel(const CompileSettings &settings)
      : sources(settings.sources), model(defineModel(sources, settings)) {}

  Phase getPhase() const override { return model.getPhase(); }
  bool isImported() const override { return false; }
  int64_t getMaxSeqLength() const override { return model.getMaxSeqLength(); }
  const ModelOutline &getOutline() const override { return model.getOutline(); }
  void resolveUnpad(Decision<bool> &) const override {}

  ModelGraph buildGraph(mlir::MLIRContext *context, int64_t tokenBudget,
                        std::function<graph::DecisionsAttr(const OpSite &)> decide) const override {
    return model.buildGraph(context, tokenBudget, std::move(decide));
  }

  std::unique_ptr<pef::ModelT> describe() const override {
    return model.describe(sources.getName());
  }

  std::span<const TokenizerFile> getTokenizerFiles() const override {
    return sources.getTokenizerFiles();
  }

  std::map<std::string, std::string> collectFiles(const pef::ProgramT &program) const override {
    std::map<std::string, std::string> files = sources.collectFiles(program, model.getPhase());
    files["config.json"] = model.getConfigText();
    auto read = [&](std::string_view name) {
      auto file = files.find(std::string(name));
      return file == files.end() ? std::nullopt : std::optional(file->second);
    };
    // A randomly initialized model may be meant only for tensor input, with a size that differs
    // from its preprocessor's, so only a checkpoint is checked.
    if (sources.hasCheckpoint())
      checkProcessorFiles(*program.model, read, /*checksTokenizer=*/true);
    return files;
  }

  std::unique_ptr<ParameterSource> openParameters(pef::ProgramT &program) const override {
    return sources.openParameters(program);
  }

private:
  Sources sources;
  ModelWithHead model;
};

} // namespace

std::unique_ptr<Model> openPretrainedModel(const CompileSettings &settings) {
  return std::make_unique<PretrainedModel>(settings);
}

std::unique_ptr<pef::ModelT> resolvePretrainedFiles(const CompileSettings &settings) {
  PretrainedModel model(settings);
  pef::ProgramT program;
  program.model = model.describe();
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  ModelGraph graph = model.buildGraph(&context, model.getMaxSeqLength(), /*decide=*/nullptr);
  for (const pef::ParameterT &parameter : graph.interface.parameters)
    program.parameters.push_back(std::make_unique<pef::ParameterT>(parameter));
  model.collectFiles(program);
  if (settings.output.embedWeights || settings.calibration)
    model.openParameters(program);
  return std::move(program.model);
}

} // namespace kiln
