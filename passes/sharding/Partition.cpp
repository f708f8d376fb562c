// Turns the model into the program of one tensor-parallel rank. Each op that has a chosen factor
// works on its shard, and a collective then rebuilds the whole result. A user that wants the same
// shard takes it directly, and if all users do, the collective is dead and is erased.
#include "dialects/graph/Annotations.h"
#include "passes/DeadOps.h"
#include "passes/Passes.h"

using namespace mlir;

namespace kiln {

#define GEN_PASS_DEF_PARTITION
#include "passes/Passes.h.inc"

namespace {

std::optional<graph::Factor> findFactor(Operation *op) {
  std::optional<size_t> index = graph::getChosenFactor(op);
  if (!index)
    return std::nullopt;
  return cast<graph::Shardable>(op).getFactors()[*index];
}

/// A parameter is stored sharded if all its users want the same shard. Otherwise it is replicated.
void splitParameters(ModuleOp module, int64_t ranks) {
  llvm::StringMap<SetVector<int>> wanted;
  module.walk([&](graph::ReadOp read) {
    for (OpOperand &use : read->getUses()) {
      std::optional<graph::Factor> factor = findFactor(use.getOwner());
      wanted[read.getGlobal()].insert(factor ? factor->getDimension(use.getOperandNumber())
                                             : graph::Factor::whole);
    }
  });
  for (auto parameter : module.getOps<graph::ParameterOp>()) {
    const SetVector<int> &dimensions = wanted[parameter.getSymName()];
    if (dimensions.size() != 1 || dimensions[0] < 0)
      continue;
    parameter.setSplit(dimensions[0]);
    parameter.setType(graph::getShardType(parameter.getType(), dimensions[0], ranks));
  }
}

class Partitioner : public graph::Partition {
public:
  Partitioner(graph::EntryOp entry, SymbolTable &symbols, int64_t ranks)
      : Partition(entry.getLoc(), entry.getContext()), body(*entry.getBody()), symbols(symbols),
        ranks(ranks) {}

  void run() {
    setInsertionPointToStart(&body);
    rank = graph::RankOp::create(*this, graph::Axis::Tensor);
    for (Operation *op : SmallVector<Operation *>(llvm::make_pointer_range(body))) {
      setInsertionPoint(op);
      setLoc(op->getLoc());
      if (auto read = dyn_cast<graph::ReadOp>(op))
        readShard(read);
      else if (std::optional<graph::Factor> chosen = findFactor(op))
        partition(op, *chosen);
    }
  }

  int64_t getRanks() const override { return ranks; }
  Value getRank() override { return rank; }
  const graph::Factor &getFactor() const override { return factor; }

  Value getLocal(OpOperand &operand) override {
    Value whole = operand.get();
    int dimension = factor.getDimension(operand.getOperandNumber());
    if (!isa<FloatType>(getElementTypeOrSelf(whole)))
      return whole;
    Value &local = locals[{whole, dimension}];
    if (local)
      return local;
    if (dimension == graph::Factor::whole)
      return local = graph::FanOutOp::create(*this, whole);
    if (dimension == graph::Factor::summed)
      return local = graph::OnceOp::create(*this, whole, rank);
    return local = graph::AllSliceOp::create(*this,
                                             graph::getShardType(whole.getType(), dimension, ranks),
                                             whole, rank, dimension);
  }

  RankedTensorType getLocalType() const override {
    auto type = cast<RankedTensorType>(current->getResult(0).getType());
    return factor.result < 0 ? type : graph::getShardType(type, factor.result, ranks);
  }

  Operation *cloneLocally() override {
    auto operands = llvm::map_to_vector(current->getOpOperands(),
                                        [&](OpOperand &operand) { return getLocal(operand); });
    Operation *local = clone(*current);
    local->setOperands(operands);
    local->getResult(0).setType(getLocalType());
    return local;
  }

private:
  Value gather(Value shard, int dimension, Type type) {
    Value whole = graph::AllGatherOp::create(*this, type, shard, graph::Axis::Tensor, dimension);
    locals[{whole, dimension}] = shard;
    return whole;
  }

  void readShard(graph::ReadOp read) {
    auto parameter = symbols.lookup<graph::ParameterOp>(read.getGlobal());
    if (!parameter || !parameter.getSplit())
      return;
    Value shard = graph::ReadOp::create(*this, parameter.getType(), read.getGlobal());
    read.replaceAllUsesWith(gather(shard, *parameter.getSplit(), read.getType()));
  }

  void partition(Operation *op, const graph::Factor &chosen) {
    current = op;
    factor = chosen;
    graph::setChosenFactor(op, std::nullopt);
    StringAttr label = graph::getLabel(op);
    graph::setLabel(op, nullptr);

    Operation *before = op->getPrevNode();
    SmallVector<Value> results = cast<graph::Shardable>(op).partition(*this);
    if (factor.result == graph::Factor::summed)
      results[0] = graph::AllReduceOp::sum(*this, results[0]);
    else if (factor.result != graph::Factor::whole)
      results[0] = gather(results[0], factor.result, op->getResult(0).getType());
    for (Operation *made = op->getPrevNode(); made != before; made = made->getPrevNode())
      graph::setDecisions(made, graph::getDecisions(op));
    graph::setLabel(results[0].getDefiningOp(), label);
    op->replaceAllUsesWith(results);
  }

  Block &body;
  SymbolTable &symbols;
  int64_t ranks;
  Value rank;
  Operation *current = nullptr;
  graph::Factor factor{};
  /// This rank's local value for each whole tensor and each dimension along which it is sharded.
  DenseMap<std::pair<Value, int>, Value> locals;
};

struct Partition : impl::PartitionBase<Partition> {
  void runOnOperation() override {
    int64_t ranks = graph::getMesh(getOperation()).getTensor();
    splitParameters(getOperation(), ranks);
    SymbolTable symbols(getOperation());
    for (auto entry : getOperation().getOps<graph::EntryOp>())
      Partitioner(entry, symbols, ranks).run();
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace kiln
