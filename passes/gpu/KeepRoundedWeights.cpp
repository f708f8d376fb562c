// In training, each matmul would round its fp32 master weight in every call. This keeps the rounded
// copy in a state instead, which the optimizer writes while the new weight is still in registers.
#include "dialects/kernel/GenericAnalysis.h"
#include "passes/DeadOps.h"
#include "passes/Passes.h"
#include "passes/kernel/Generics.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace kiln {

#define GEN_PASS_DEF_KEEPROUNDEDWEIGHTS
#include "passes/Passes.h.inc"

namespace {

class RoundedWeights {
public:
  explicit RoundedWeights(ModuleOp module) : module(module), symbols(module) {}

  /// Replaces an op that rounds a master weight with a read of the rounded copy.
  void replace(linalg::GenericOp op) {
    Type element = getElementTypeOrSelf(op.getType(0));
    auto read =
        kernel::roundsTo(op, element) ? op.getInputs()[0].getDefiningOp<graph::ReadOp>() : nullptr;
    auto master = read ? symbols.lookup<graph::StateOp>(read.getGlobal()) : nullptr;
    if (!master || master.getRole() != graph::Role::Master)
      return;
    graph::StateOp copy = getCopy(master, cast<RankedTensorType>(op.getType(0)));
    IRRewriter(op).replaceOpWithNewOp<graph::ReadOp>(op, copy.getType(), copy.getSymName());
  }

  void refreshIn(graph::EntryOp entry) {
    auto b = ImplicitLocOpBuilder::atBlockEnd(entry.getLoc(), entry.getBody());
    for (graph::WriteOp write : llvm::to_vector(entry.getOps<graph::WriteOp>()))
      writeCopies(b, symbols.lookup<graph::StateOp>(write.getGlobal()), write.getValue());
  }

  void addEntry() {
    if (copies.empty())
      return;
    auto b = ImplicitLocOpBuilder::atBlockEnd(module.getLoc(), module.getBody());
    b.createBlock(
        &graph::EntryOp::create(b, "round_weights", graph::EntryRole::RoundWeights).getRegion());
    for (graph::StateOp master : llvm::make_first_range(copies))
      writeCopies(b, master, graph::ReadOp::create(b, master.getType(), master.getSymName()));
  }

private:
  graph::StateOp getCopy(graph::StateOp master, RankedTensorType type) {
    for (graph::StateOp copy : copies[master])
      if (copy.getType() == type)
        return copy;
    OpBuilder detached(module.getContext());
    auto copy = graph::StateOp::create(detached, master.getLoc(),
                                       (master.getSymName() + ".rounded").str(), type,
                                       /*role=*/nullptr, /*parts=*/nullptr);
    symbols.insert(copy, std::next(master->getIterator()));
    return copies[master].emplace_back(copy);
  }

  void writeCopies(ImplicitLocOpBuilder &b, graph::StateOp master, Value weight) {
    for (graph::StateOp copy : copies.lookup(master)) {
      b.setLoc(copy.getLoc());
      graph::WriteOp::create(b, copy.getSymName(),
                             mapElements(b, copy.getType(), {weight}, itself));
    }
  }

  ModuleOp module;
  SymbolTable symbols;
  /// A tied weight has two copies if its users differ in precision.
  llvm::MapVector<graph::StateOp, SmallVector<graph::StateOp, 1>> copies;
};

struct KeepRoundedWeights : impl::KeepRoundedWeightsBase<KeepRoundedWeights> {
  void runOnOperation() override {
    RoundedWeights weights(getOperation());
    getOperation().walk([&](linalg::GenericOp op) { weights.replace(op); });
    if (auto update = graph::EntryOp::find(getOperation(), graph::EntryRole::Update))
      weights.refreshIn(update);
    weights.addEntry();
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace kiln
