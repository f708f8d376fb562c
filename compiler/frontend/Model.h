// The front end: a config and a task make a model, which builds its graph.
#pragma once

#include "compiler/frontend/Heads.h"

namespace kiln {

struct CompiledTask;

class Model {
public:
  /// Throws for a family, task or length that cannot be compiled.
  Model(Config config, const CompileOptions &options);

  Phase getPhase() const { return phase; }
  int64_t getMaxSeqLength() const { return maxSeqLength; }
  bool hasAttentionBias() const { return encoder.hasAttentionBias; }
  /// The places that decisions can name.
  const ModelOutline &getOutline() const { return outline; }
  /// The config with the user's overrides, as JSON.
  std::string getConfigText() const;

  /// The model as it is written: padded, with attention unfused.
  ModelGraph buildGraph(mlir::MLIRContext *context, int64_t tokenBudget,
                        std::function<graph::DecisionsAttr(const OpSite &)> decide) const;

  /// What the artifact says of it.
  std::unique_ptr<pef::ModelT> describe(std::string source) const;

private:
  Config config;
  std::string family;
  Encoder encoder;
  const CompiledTask *task;
  Head head;
  Phase phase;
  int64_t maxSeqLength;
  double initializerRange;
  ModelOutline outline;
};

} // namespace kiln
