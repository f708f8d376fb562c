// A model as the driver sees it, whether a front end defines it or PyTorch exported it.
#pragma once

#include "compiler/frontend/GraphBuilder.h"
#include "runtime/device/ParameterSource.h"
#include "runtime/io/model/ModelDirectory.h"
#include "runtime/io/tokenizer/Tokenizer.h"

namespace kiln {

class Model {
public:
  virtual ~Model() = default;

  virtual Phase getPhase() const = 0;
  /// Whether the caller computes the loss and updates the weights, so that a training artifact has
  /// only the backward pass.
  virtual bool isAutograd() const { return false; }
  /// Whether the graph comes from PyTorch. It then has no padding for the pass `unpad` to remove.
  virtual bool isImported() const = 0;
  virtual int64_t getMaxSeqLength() const = 0;
  /// How many of the input's tokens make one of the transformer's.
  virtual int64_t getStride() const { return 1; }
  /// The places that decisions can name.
  virtual const ModelOutline &getOutline() const = 0;

  /// Records whether padding is computed, if the model leaves no choice. Throws if a decision file
  /// states the opposite.
  virtual void resolveUnpad(Decision<bool> &unpad) const = 0;

  /// The model as it is written, with attention unfused.
  virtual ModelGraph
  buildGraph(mlir::MLIRContext *context, int64_t tokenBudget,
             std::function<graph::DecisionsAttr(const OpSite &)> decide) const = 0;

  /// The description that the artifact stores.
  virtual std::unique_ptr<pef::ModelT> describe() const = 0;
  /// None if the model has no tokenizer.
  virtual std::span<const TokenizerFile> getTokenizerFiles() const { return {}; }
  /// The files that the artifact embeds, by name.
  virtual std::map<std::string, std::string> collectFiles(const pef::ProgramT &program) const = 0;
  /// The checkpoint that has the weights, or null.
  virtual const ModelDirectory *getCheckpoint() const { return nullptr; }
  /// The names of those parameters that the checkpoint does not give.
  virtual std::vector<std::string> findMissing(llvm::ArrayRef<pef::ParameterT>) const { return {}; }
  /// The weights, which the model must outlive. Records in `program` which parameters are randomly
  /// initialized.
  virtual std::unique_ptr<ParameterSource> openParameters(pef::ProgramT &program) const = 0;

  /// Compiles a model into a file: in fp32, for this machine, and with the default decisions.
  using CheckBuilder = std::function<void(const Model &, const std::filesystem::path &)>;
  /// If PyTorch has given the outputs for a sample batch, throws unless Kiln computes the same.
  virtual void check(const CheckBuilder & /*build*/) const {}
};

} // namespace kiln
