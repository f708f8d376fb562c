// Runs propagation on the model as it is written, and reads back what it chose.
#include "compiler/pipeline/SettleMesh.h"

#include "compiler/pipeline/Reconcile.h"
#include "dialects/graph/Annotations.h"
#include "passes/Passes.h"
#include "runtime/base/Error.h"
#include "runtime/pef/Sharding.h"

#include "mlir/Pass/PassManager.h"

using namespace mlir;

namespace kiln {

static void checkRanks(ProgramDecisions &program, Phase phase) {
  int64_t ranks = program.tensorRanks.value * program.dataRanks.value;
  if (ranks > pef::maxRanks)
    throw badInput("{}: the mesh has {} ranks, and the limit is {}", program.dataRanks.origin,
                   ranks, pef::maxRanks);
  Decision<bool> &optimizer = program.shardOptimizer;
  if (optimizer.value && (phase == Phase::Inference || program.dataRanks.value == 1)) {
    warn(fmt::format("{}: sharding the optimizer has no effect {}", optimizer.origin,
                     phase == Phase::Inference ? "on inference" : "with one data rank"));
    optimizer.resolve(false, optimizer.origin);
  }
}

/// The decisions of the weight that an op at this location uses, or null.
static OpDecisions *findWeightAt(Location location, Decisions &decisions) {
  SmallVector<StringRef> paths = graph::getModulePaths(location);
  auto found = llvm::find_if(decisions.ops, [&](const OpDecisions &op) {
    return !op.shard.origin.empty() && llvm::is_contained(paths, op.site.path);
  });
  return found == decisions.ops.end() ? nullptr : &*found;
}

/// Whether the op sees a parameter in another shape than the checkpoint's, along which shares are
/// cut. Such a parameter stays whole.
static bool readsReshaped(Operation *op, const ModelGraph &model) {
  return llvm::any_of(op->getOperands(), [&](Value operand) {
    auto read = operand.getDefiningOp<graph::ReadOp>();
    return read && llvm::any_of(model.parameters, [&](const pef::ParameterT &parameter) {
             return parameter.name == read.getGlobal() &&
                    ArrayRef(parameter.shape) != read.getType().getShape();
           });
  });
}

static void propagate(ModuleOp module, Decisions &decisions, bool usualPlan) {
  std::string refusal;
  ScopedDiagnosticHandler handler(module.getContext(), [&](Diagnostic &diagnostic) {
    const OpDecisions *op = findWeightAt(diagnostic.getLocation(), decisions);
    if (op && diagnostic.getSeverity() == DiagnosticSeverity::Error)
      refusal = fmt::format(
          "{}: {} cannot be sharded {}, because {}. Choose another number of ranks, or another "
          "\"shard\" for it, such as \"replicate\"",
          op->shard.stated ? op->shard.origin : decisions.program.tensorRanks.origin, op->site.path,
          op->shard.stated ? "as this rule says" : "by the usual plan", diagnostic.str());
  });
  PassManager manager(module.getContext());
  manager.addPass(createPropagateSharding({.usualPlan = usualPlan}));
  if (failed(manager.run(module)))
    throw refusal.empty() ? kiln::failure("a fault in the compiler's sharding")
                          : badInput("{}", refusal);
}

void settleMesh(Decisions &decisions, const Model &model) {
  const Decision<int64_t> &ranks = decisions.program.tensorRanks;
  checkRanks(decisions.program, model.getPhase());
  for (const OpDecisions &op : decisions.ops)
    if (ranks.value == 1 && op.shard.value != Sharding::Replicate)
      throw badInput(R"({}: {} cannot be sharded on one rank. Add --tensor-parallel N, or "mesh": )"
                     R"({{"tensor": N}})",
                     op.shard.origin, op.site.path);
  if (ranks.value == 1)
    return;

  MLIRContext context(MLIRContext::Threading::DISABLED);
  ModelGraph graph = model.buildGraph(&context, model.getMaxSeqLength(), [&](const OpSite &site) {
    return toAttribute(&context, decisions.at(site.path, site.kind), model.getOutline());
  });
  ModuleOp module = *graph.module;
  graph::setMesh(module, toAttribute(&context, decisions.program));
  SmallVector<Operation *> layers;
  module.walk([&](Operation *op) {
    if (isa<graph::LinearOp, graph::GatherOp>(op))
      layers.push_back(op);
  });
  auto forEachUndecided = [&](function_ref<void(Operation *, Decision<Sharding> &)> visit) {
    for (Operation *op : layers) {
      OpDecisions *weight = findWeightAt(op->getLoc(), decisions);
      if (!weight)
        continue;
      bool staysWhole = readsReshaped(op, graph);
      if (staysWhole && weight->shard.value != Sharding::Replicate)
        throw badInput(R"({}: {} cannot be sharded, because it is not stored as a matrix. Give it )"
                       R"("shard": "replicate")",
                       weight->shard.origin, weight->site.path);
      if (!staysWhole && !weight->shard.stated)
        visit(op, weight->shard);
    }
  };
  forEachUndecided([](Operation *op, auto &) { graph::setShard(op, graph::Shard::Free); });

  // A file that gives both the mesh and rules has a plan of its own.
  bool usualPlan = !ranks.stated || llvm::none_of(decisions.ops, [](const OpDecisions &op) {
    return op.shard.stated;
  });
  propagate(module, decisions, usualPlan);
  forEachUndecided([&](Operation *op, Decision<Sharding> &shard) {
    if (graph::Shard chosen = graph::getDecisions(op).getShard(); chosen != graph::Shard::Free)
      shard.resolve(static_cast<Sharding>(chosen), usualPlan ? "the usual plan" : "propagation");
  });
}

} // namespace kiln
