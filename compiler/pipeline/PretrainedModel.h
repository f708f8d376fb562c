// A model of `transformers`, with its task, its tokenizer or processor, and its checkpoint.
#pragma once

#include "compiler/pipeline/CompileSettings.h"
#include "compiler/pipeline/Model.h"

namespace kiln {

/// A model that a front end defines.
class PretrainedModel : public Model {
public:
  PretrainedModel(Sources sources, ModelWithHead model)
      : sources(std::move(sources)), model(std::move(model)) {}

  Phase getPhase() const override { return model.getPhase(); }
  bool isImported() const override { return false; }
  int64_t getMaxSeqLength() const override { return model.getMaxSeqLength(); }
  const ModelOutline &getOutline() const override { return model.getOutline(); }
  void resolveUnpad(Decision<bool> & /*unpad*/) const override {}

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
  std::map<std::string, std::string> collectFiles(const pef::ProgramT &program) const override;
  const ModelDirectory *getCheckpoint() const override {
    return sources.hasCheckpoint() ? &sources.getDirectory() : nullptr;
  }
  std::vector<std::string> findMissing(llvm::ArrayRef<pef::ParameterT> parameters) const override;
  std::unique_ptr<ParameterSource> openParameters(pef::ProgramT &program) const override {
    return sources.openParameters(program);
  }

protected:
  Sources sources;
  ModelWithHead model;
};

/// A backbone with the task and the labels that it is to be compiled for.
struct TaskChoice {
  Backbone backbone;
  const CompiledTask *task;
  FrontendSettings frontend;
};

/// Reads the training data where the flags and the checkpoint leave the choice open.
TaskChoice chooseTask(Backbone backbone, const CompileSettings &settings);

/// Defines the model with its front end if there is one, and otherwise imports it from PyTorch.
std::unique_ptr<Model> openPretrainedModel(const CompileSettings &settings);

/// Opens every file that a compile would read, so that the hub's record lists them. Returns a
/// description with all that those files do not determine, such as labels from a directory's names.
std::unique_ptr<pef::ModelT> resolvePretrainedFiles(const CompileSettings &settings);

} // namespace kiln
