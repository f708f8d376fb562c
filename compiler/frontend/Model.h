// The front end: a backbone and a task make a model, which builds its graph. It reads the model's
// own files and no data.
#pragma once

#include "compiler/frontend/Tasks.h"

namespace kiln {

/// The `model_type` of each family that has a front end.
std::vector<std::string> listFrontEnds();

/// Defines the encoder of the config's family, which must have a front end.
Backbone defineBackbone(Config config);

class ModelWithHead {
public:
  /// Puts the task's head on the backbone. Throws for settings that do not suit them.
  ModelWithHead(Backbone backbone, const CompiledTask &chosenTask,
                std::span<const TokenizerFile> tokenizer, const FrontendSettings &settings);

  Phase getPhase() const { return phase; }
  /// Leaves the training step out of the graphs that are built from now on.
  void dropTraining() { phase = Phase::Inference; }
  int64_t getMaxSeqLength() const { return maxSeqLength; }
  /// The places that decisions can name.
  const ModelOutline &getOutline() const { return outline; }
  /// The config with the user's overrides, as JSON.
  std::string getConfigText() const;

  /// The model as it is written: padded, with attention unfused.
  ModelGraph buildGraph(mlir::MLIRContext *context, int64_t tokenBudget,
                        std::function<graph::DecisionsAttr(const OpSite &)> decide) const;

  /// The description that the artifact stores.
  std::unique_ptr<pef::ModelT> describe(std::string source) const;

private:
  bool breaksTies(llvm::ArrayRef<pef::ParameterT> parameters) const;

  Config config;
  std::string family;
  Encoder encoder;
  const CompiledTask *task;
  ClassLabels labels;
  Head head;
  pef::TextInputT text;
  Phase phase;
  pef::BatchLoss loss;
  double labelSmoothing;
  double initializerRange;
  bool tiesWeights;
  bool countsRows = false;
  int64_t maxSeqLength;
  ModelOutline outline;
};

} // namespace kiln
