// Builds a model's graph, and collects its parameters and the places that decisions can name.
#pragma once

#include "compiler/decisions/Decisions.h"
#include "dialects/graph/Graph.h"
#include "runtime/pef/Program.h"

#include <map>

namespace kiln {

struct GraphOptions {
  Phase phase = Phase::Inference;
  int64_t maxSeqLength = 0;
  int64_t tokenBudget = 0;
  bool tiesWeights = true;
  /// The decisions for the ops of a site. Without it they get the defaults.
  std::function<graph::DecisionsAttr(const OpSite &)> decide;
  /// The rows of an imported model are `tokens` from the start, so it needs no `unpad`.
  bool isImported = false;
  /// Limits the memory of tensors that hold a maximum-length row for each sequence. A micro-batch
  /// reaches this limit before its token budget only if its sequences have just a few tokens each.
  int64_t maxSequences = 256;
  double labelSmoothing = 0;
  /// Whether attention skips the keys at which the input `key_mask` is zero. Unlike padding, those
  /// tokens are computed.
  bool masksKeys = false;
};

/// A key-value cache, whose buffers are still known by the names of their states.
struct NamedCache {
  std::string keys, values;
  pef::CacheT table;
};

/// A port of an imported model, whose name does not give its role.
struct NamedPort {
  pef::PortRole role = pef::PortRole::None;
  /// The row space that it describes, or empty.
  std::string space;
  int32_t operand = -1;
};

/// What the artifact must state about a graph, and its IR does not hold.
struct GraphInterface {
  /// Their buffers are not yet assigned.
  std::vector<pef::ParameterT> parameters;
  /// The formulas of the row spaces that a family defines for itself.
  llvm::StringMap<pef::RowCount> rowCounts;
  /// The same for those that have rows for each sequence.
  llvm::StringMap<pef::SequenceRows> sequenceRows;
  llvm::StringMap<NamedPort> ports;
  /// For an imported model, the bounds of `tokens` and `sequences`. The runtime needs both spaces,
  /// even if no buffer has such rows.
  int64_t tokenBound = 0, sequenceBound = 0;
  /// The row space whose count the port `row_count` holds.
  std::string countedSpace;
  std::vector<NamedCache> caches;
  /// Whether a layer finds a token's neighbours by their rows, as a sliding window does.
  bool countsRows = false;
};

struct ModelGraph {
  mlir::OwningOpRef<mlir::ModuleOp> module;
  GraphInterface interface;
  ModelOutline outline;
};

class GraphBuilder : public mlir::ImplicitLocOpBuilder {
public:
  GraphBuilder(mlir::MLIRContext *context, GraphOptions options, double initializerRange);

  /// Starts the entry point that receives the following ops. Only Accumulate and Autograd have
  /// dropout.
  void startEntry(graph::EntryRole role);
  ModelGraph finish() { return std::move(graph); }

  bool isForTraining() const { return options.phase == Phase::Train; }
  bool tiesWeights() const { return options.tiesWeights; }
  bool masksKeys() const { return options.masksKeys; }
  bool isDropoutOn() const { return dropoutIsOn; }
  int64_t getMaxSeqLength() const { return options.maxSeqLength; }
  double getLabelSmoothing() const { return options.labelSmoothing; }
  double getInitializerRange() const { return initializerRange; }
  ModelOutline &getOutline() { return graph.outline; }
  GraphInterface &getInterface() { return graph.interface; }
  graph::RowsAttr getTokenRows();
  graph::RowsAttr getSequenceRows();

  /// Defines a row space besides those of the tokens and the sequences.
  graph::RowsAttr defineRows(llvm::StringRef name, int64_t bound, pef::RowCount count);
  void noteCountedRows() { graph.interface.countsRows = true; }
  void addCache(NamedCache cache) { graph.interface.caches.push_back(std::move(cache)); }

  /// A port's name gives it its role in the artifact, as pef::roleNamed has it.
  mlir::Value getInput(llvm::StringRef port, mlir::RankedTensorType type);
  /// The input of this name, with a value for each position of the padded batch: an integer, unless
  /// `element` says otherwise.
  mlir::Value getTokenInput(llvm::StringRef port, mlir::Type element = {});
  /// The same with these features for each sequence.
  mlir::Value getSequenceInput(llvm::StringRef port, llvm::ArrayRef<int64_t> features,
                               mlir::Type element = {});
  /// The RNG keys of the rows of a fixed row space.
  mlir::Value getSharedRngKeys(graph::RowsAttr rows) {
    return getInput("shared_rng_keys", rows, {}, getI32Type());
  }
  /// Each sequence's first row, and one past its last.
  mlir::Value getSpans() { return getSequenceInput("sequence_spans", {2}); }
  /// The rows for which the caller wants a prediction.
  mlir::Value getLabelledRows();
  /// The current count of a row space, as a scalar. A model may ask for only one space's.
  mlir::Value getRowCount(graph::RowsAttr rows);

  /// Outputs a row for each sequence, and starts the backward pass from the gradient that the
  /// runtime gives for it. This serves a loss whose batch may span several calls.
  void outputForBatchLoss(llvm::StringRef port, mlir::Value rows);

  /// Counts a use of the module `path`, and returns the number of earlier uses in this entry point.
  int countUse(llvm::StringRef path) { return uses[path]++; }

  /// The value of a parameter, which is declared when first read. `view` is another shape for the
  /// same elements.
  mlir::Value read(const pef::ParameterT &parameter, llvm::ArrayRef<int64_t> view = {});
  /// Keeps a parameter that has been declared from getting a gradient.
  void freeze(llvm::StringRef name) { symbols.lookup<graph::ParameterOp>(name).setFrozen(true); }
  /// A vector of zeros, which stands in for a missing bias.
  mlir::Value getZeros(int64_t size);
  /// A parameter that has been declared.
  pef::ParameterT &getParameter(llvm::StringRef name);

  /// Adds the site to the outline, and gives the op that site's decisions.
  void place(mlir::Operation *op, const OpSite &site);
  /// The same, and also labels the op's result as the site's output.
  mlir::Value placeOutput(mlir::Operation *op, const OpSite &site);

private:
  mlir::Value getInput(llvm::StringRef port, graph::RowsAttr rows, llvm::ArrayRef<int64_t> features,
                       mlir::Type element);

  GraphOptions options;
  double initializerRange;
  bool dropoutIsOn = false;
  ModelGraph graph;
  mlir::SymbolTable symbols;
  /// The inputs and parameters that the current entry point has read.
  llvm::StringMap<mlir::Value> values;
  llvm::DenseMap<int64_t, mlir::Value> zeros;
  llvm::StringMap<int> uses;
};

} // namespace kiln
