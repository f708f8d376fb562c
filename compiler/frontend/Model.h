// The front end: a config and a task make a model, which builds its graph.
#pragma once

#include "compiler/frontend/Tasks.h"

namespace kiln {

class Model {
public:
  /// Throws for a family, task or length that cannot be compiled.
  Model(Config config, std::span<const TokenizerFile> tokenizer, const CompileOptions &options);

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
  bool breaksTies(llvm::ArrayRef<pef::ParameterT> parameters) const;

  Config config;
  std::string family;
  Encoder encoder;
  const CompiledTask *task;
  Head head;
  pef::TextInputT text;
  Phase phase;
  double initializerRange;
  bool tiesWeights;
  int64_t maxSeqLength;
  ModelOutline outline;
};

} // namespace kiln
