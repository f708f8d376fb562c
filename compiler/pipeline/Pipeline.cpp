// The order of the passes. They run one at a time, so that the IR can be dumped and their reports
// can be read after each.
#include "compiler/pipeline/Pipeline.h"

#include "compiler/pipeline/Lora.h"
#include "compiler/pipeline/PassDecisions.h"
#include "compiler/pipeline/ProgramTables.h"
#include "dialects/graph/Annotations.h"
#include "dialects/plan/Plan.h"
#include "passes/Passes.h"

#include "mlir/Pass/PassManager.h"

namespace kiln {

/// The usual plan applies unless a decision file gives both the mesh and `shard` rules.
static bool followsUsualPlan(const Decisions &decisions) {
  return !decisions.program.tensorRanks.stated ||
         llvm::none_of(decisions.ops, [](const OpDecisions &op) { return op.shard.stated; });
}

/// Lowers a graph to a plan with every offset assigned, and amends `decisions` as the passes
/// report.
static void lowerToPlan(Session &session, mlir::ModuleOp module, const Model &model,
                        const Target &target, Decisions &decisions) {
  auto run = [&](std::unique_ptr<mlir::Pass> pass) {
    std::string name = pass->getArgument().str();
    mlir::PassManager manager(session.getContext());
    manager.addPass(std::move(pass));
    mlir::LogicalResult result = manager.run(module);
    // A pass that fails because of a request has reported that, and it is the user's error.
    for (const DecisionReport &report : session.takeReports())
      recordReport(report, decisions);
    session.check(result);
    session.dump(module, name);
  };

  const ProgramDecisions &program = decisions.program;
  bool isTraining = model.getPhase() == Phase::Train;
  bool isTensorParallel = program.tensorRanks.value > 1;
  session.dump(module, "frontend");
  run(createDecompose());
  if (isTensorParallel)
    run(createResolveSharding({.usualPlan = followsUsualPlan(decisions)}));
  run(createResolvePrecision({.hasFastBf16 = target.getFastestFloat() == Precision::Bf16,
                              .hasFastInt16 = target.isFasterInInt16(),
                              .layers = llvm::to_vector(model.getOutline().layers)}));
  if (decisions.trainsAdapter())
    run(createApplyLora());
  run(createFuseAttention());
  if (program.unpad.value && !model.isImported())
    run(createUnpad());
  if (program.prune.value) {
    run(createPruneRows());
    run(createWindowLoss({.maxWindows = target.getMaxLossWindows()}));
  }
  if (isTensorParallel) {
    run(createPropagateSharding());
    run(createPartition());
  }
  run(createFuseQkv());
  run(createSplitHeads());
  if (target.needsAlignedRows() && program.optLevel.value > 0)
    run(createPadLinears());
  if (isTraining)
    run(createDifferentiate());
  if (isTensorParallel)
    run(createSimplifyCollectives());
  if (isTraining && program.dataRanks.value > 1)
    run(createReduceGradients());
  if (isTraining && !model.isAutograd())
    run(createAddOptimizer());
  if (isTraining)
    run(createRecompute());
  run(createApplyPrecision());

  target.formDispatches(module, run, model.getPhase(), program);
  run(createConvertToPlan());
  run(createPlanMemory({.alignment = target.getBufferAlignment()}));
}

static PlannedModel emitAndTabulate(ModelGraph plan, Decisions decisions, const Target &target) {
  pef::ProgramT program = tabulatePlan(*plan.module, plan.interface);
  mlir::OwningOpRef<mlir::ModuleOp> loops = target.emitKernels(*plan.module, program);
  return {std::move(plan), std::move(loops), std::move(program), std::move(decisions)};
}

PlannedModel planModel(Session &session, const Model &model, const Target &target,
                       const Decisions &requests) {
  Decisions decisions = requests;
  mlir::MLIRContext *context = session.getContext();
  ModelGraph graph =
      model.buildGraph(context, *decisions.program.tokenBudget.value, [&](const OpSite &site) {
        return toAttribute(context, decisions.at(site.path, site.kind), decisions.program,
                           model.getOutline());
      });
  mlir::ModuleOp module = *graph.module;
  graph::setMesh(module, toAttribute(context, decisions.program));
  markAdapter(graph, decisions);
  lowerToPlan(session, module, model, target, decisions);
  return emitAndTabulate(std::move(graph), std::move(decisions), target);
}

PlannedModel extractBinding(const PlannedModel &model, const Target &host) {
  mlir::ModuleOp module = model.plan.module.get().clone();
  for (auto entry : llvm::make_early_inc_range(module.getOps<plan::EntryOp>()))
    if (graph::getEntryRole(entry) != graph::EntryRole::Bind)
      entry.erase();
  for (auto kernel : llvm::make_early_inc_range(module.getOps<plan::KernelOp>()))
    if (kernel.symbolKnownUseEmpty(module))
      kernel.erase();
  return emitAndTabulate({module, model.plan.interface}, model.decisions, host);
}

} // namespace kiln
