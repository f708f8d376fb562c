// Sharding propagation, and the two passes that use it: `resolve-sharding` chooses a `shard` for
// each free weight, and `propagate-sharding` chooses the factor along which each op is sharded.
//
// A `shard` decision fixes the factor of its op. From there sharding propagates forwards, where a
// free op takes the factor along which an operand is already sharded, and backwards, where a free
// producer takes the factor that its only user wants. Either step saves a collective. Every choice
// gives correct results, because `partition` inserts collectives wherever two ops disagree.
#include "dialects/graph/Annotations.h"
#include "passes/DecisionReport.h"
#include "passes/Passes.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace kiln {

#define GEN_PASS_DEF_PROPAGATESHARDING
#define GEN_PASS_DEF_RESOLVESHARDING
#include "passes/Passes.h.inc"

namespace {

using graph::Factor;
using graph::Shard;

SmallVector<Factor> getFactors(Operation *op) {
  auto shardable = dyn_cast<graph::Shardable>(op);
  return shardable ? shardable.getFactors() : SmallVector<Factor>();
}

/// Whether the op has a weight that a `shard` decision can split.
bool ownsWeight(Operation *op) {
  return llvm::any_of(getFactors(op), [](auto &factor) { return factor.decision.has_value(); });
}

Shard getShard(Operation *op) {
  return ownsWeight(op) ? graph::getDecisions(op).getShard() : Shard::Free;
}

/// Whether the value's columns are heads of an attention, or become such without being mixed.
bool leadsToHeads(Value value) {
  return llvm::any_of(value.getUses(), [](OpOperand &use) {
    Operation *user = use.getOwner();
    return !ownsWeight(user) && llvm::any_of(getFactors(user), [&](const Factor &factor) {
      return factor.getDimension(use.getOperandNumber()) == 1 && factor.result == 1 &&
             (isa<graph::ScoresOp, graph::PvOp>(user) || leadsToHeads(user->getResult(0)));
    });
  });
}

/// Whether the op widens its input for an activation, or to be gated by one.
bool widensForActivation(graph::LinearOp op) {
  if (op.getType().getDimSize(1) <= op.getInput().getType().getDimSize(1) || !op->hasOneUse())
    return false;
  Operation *user = *op->user_begin();
  auto isActivated = [](Value value) { return value.getDefiningOp<graph::ActivationOp>(); };
  return isa<graph::ActivationOp>(user) ||
         (isa<graph::ElementwiseOp>(user) && llvm::any_of(user->getOperands(), isActivated));
}

/// Megatron-LM's plan: the token embedding is sharded by vocabulary, and the projections into
/// attention heads and into a wider activation by column. It goes by the graph's structure and not
/// by names, so it serves every family.
Shard getUsualShard(Operation *op) {
  if (auto gather = dyn_cast<graph::GatherOp>(op)) {
    auto indices = gather.getIndices().getDefiningOp<graph::InputOp>();
    return indices && indices.getPort() == "input_ids" ? Shard::Vocab : Shard::Free;
  }
  auto linear = dyn_cast<graph::LinearOp>(op);
  if (!linear)
    return Shard::Free;
  // The parts of a stacked projection lie across the ranks, so its result is gathered.
  auto takesParts = [](Operation *user) {
    return isa<graph::SliceOp, graph::RotaryOp>(user) && getFactors(user).empty();
  };
  bool byColumn = widensForActivation(linear) || leadsToHeads(linear) ||
                  llvm::all_of(op->getUsers(), takesParts);
  return byColumn ? Shard::Column : Shard::Free;
}

class Propagator {
public:
  explicit Propagator(int64_t ranks) : ranks(ranks) {}

  LogicalResult visit(Operation *op) {
    if (graph::getChosenFactor(op) || getShard(op) == Shard::Replicate)
      return success();
    return getShard(op) == Shard::Free ? followOperands(op) : applyDecision(op, getShard(op));
  }

private:
  /// The dimension along which a tensor is sharded, and the op whose decision caused that.
  struct Split {
    int dimension;
    Operation *cause;
  };

  bool divides(const Factor &factor) const { return factor.count % ranks == 0; }

  LogicalResult refuse(Operation *cause, const Factor &factor) const {
    return reportRejected(
        cause, "shard",
        llvm::formatv("its {0} {1} do not divide among {2} ranks", factor.count, factor.unit, ranks)
            .str());
  }

  LogicalResult applyDecision(Operation *op, Shard shard) {
    for (auto [index, factor] : llvm::enumerate(getFactors(op))) {
      if (shard == Shard::Vocab ? !factor.mayPad : factor.decision != shard)
        continue;
      if (shard != Shard::Vocab && !divides(factor))
        return refuse(op, factor);
      choose(op, index, op);
    }
    return success();
  }

  LogicalResult followOperands(Operation *op) {
    for (auto [index, factor] : llvm::enumerate(getFactors(op))) {
      for (auto [position, operand] : llvm::enumerate(op->getOperands())) {
        auto found = splits.find(operand);
        if (found == splits.end() || found->second.dimension != factor.getDimension(position))
          continue;
        Operation *cause = found->second.cause;
        if (divides(factor) || (factor.mayPad && getShard(cause) == Shard::Vocab)) {
          choose(op, index, cause);
          return success();
        }
        // An all-gather of the operand would be correct, but would defeat the purpose of the
        // decision.
        if (getShard(cause) != Shard::Vocab)
          return refuse(cause, factor);
      }
    }
    return success();
  }

  /// The factor with which the value's free producer would shard it along `dimension`, if that
  /// needs no collective further up.
  std::optional<size_t> findFreeFactor(Value value, int dimension) const {
    Operation *op = value.getDefiningOp();
    if (!value.hasOneUse() || graph::getChosenFactor(op) || getShard(op) != Shard::Free)
      return std::nullopt;
    for (auto [index, factor] : llvm::enumerate(getFactors(op))) {
      auto canArrive = [&](OpOperand &operand) {
        int wanted = factor.getDimension(operand.getOperandNumber());
        return wanted < 0 || operand.get().getDefiningOp<graph::ReadOp>() ||
               findFreeFactor(operand.get(), wanted);
      };
      if (factor.result == dimension && divides(factor) &&
          llvm::all_of(op->getOpOperands(), canArrive))
        return index;
    }
    return std::nullopt;
  }

  void choose(Operation *op, size_t index, Operation *cause) {
    Factor factor = getFactors(op)[index];
    graph::setChosenFactor(op, index);
    if (ownsWeight(op) && getShard(op) == Shard::Free)
      graph::setShard(op, factor.mayPad && getShard(cause) == Shard::Vocab ? Shard::Vocab
                                                                           : *factor.decision);
    if (factor.result >= 0)
      splits[op->getResult(0)] = {factor.result, cause};
    for (auto [operand, dimension] : llvm::zip(op->getOperands(), factor.operands)) {
      if (dimension < 0)
        continue;
      // Recording a weight's sharding lets the other users of a tied weight follow it.
      if (operand.getDefiningOp<graph::ReadOp>())
        splits.try_emplace(operand, Split{dimension, cause});
      else if (std::optional<size_t> free = findFreeFactor(operand, dimension))
        choose(operand.getDefiningOp(), *free, cause);
    }
  }

  int64_t ranks;
  DenseMap<Value, Split> splits;
};

LogicalResult propagateFactors(ModuleOp module) {
  Propagator propagator(graph::getMesh(module).getTensor());
  auto visit = [&](Operation *op) -> WalkResult { return propagator.visit(op); };
  return failure(module.walk(visit).wasInterrupted());
}

bool readsReshapedParameter(Operation *op, SymbolTable &symbols) {
  return llvm::any_of(op->getOperands(), [&](Value operand) {
    auto read = operand.getDefiningOp<graph::ReadOp>();
    auto parameter = read ? symbols.lookup<graph::ParameterOp>(read.getGlobal()) : nullptr;
    return parameter && parameter.getReshaped();
  });
}

/// Replicates the op if its weight cannot be sharded. Shards are cut from the checkpoint's tensor,
/// so that tensor must have the shape that the op sees.
void replicateIfUnshardable(Operation *op, SymbolTable &symbols) {
  Shard shard = graph::getDecisions(op).getShard();
  if (shard == Shard::Replicate || (ownsWeight(op) && !readsReshapedParameter(op, symbols)))
    return;
  if (shard != Shard::Free && ownsWeight(op))
    reportDeclined(op, "shard", "replicate", "it is not stored as a matrix");
  else if (shard != Shard::Free)
    reportApplied(op, "shard", "replicate", "convolutions and bias tables are not sharded");
  graph::setShard(op, Shard::Replicate);
}

class ResolveSharding : public impl::ResolveShardingBase<ResolveSharding> {
public:
  using Base::Base;

private:
  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    SmallVector<Operation *> free;
    getOperation().walk([&](Operation *op) {
      replicateIfUnshardable(op, symbols);
      if (graph::getDecisions(op).getShard() != Shard::Free)
        return;
      free.push_back(op);
      if (usualPlan)
        graph::setShard(op, getUsualShard(op));
    });
    if (failed(propagateFactors(getOperation())))
      return signalPassFailure();
    getOperation().walk([](Operation *op) { graph::setChosenFactor(op, std::nullopt); });
    fixShards(free);
  }

  /// Gives a module the same `shard` in every entry point, and replicates the weights that
  /// propagation has not reached.
  void fixShards(ArrayRef<Operation *> free) const {
    DenseMap<Location, Shard> chosen;
    for (Operation *op : free)
      if (getShard(op) != Shard::Free)
        chosen[op->getLoc()] = getShard(op);
    for (Operation *op : free) {
      Shard shard = chosen.lookup_or(op->getLoc(), Shard::Replicate);
      graph::setShard(op, shard);
      if (shard != Shard::Replicate)
        reportApplied(op, "shard", stringifyShard(shard),
                      usualPlan ? "the usual plan" : "propagation");
    }
  }
};

struct PropagateSharding : impl::PropagateShardingBase<PropagateSharding> {
  void runOnOperation() override {
    if (failed(propagateFactors(getOperation())))
      signalPassFailure();
  }
};

} // namespace
} // namespace kiln
