// Runs the passes one by one, so that the IR can be dumped after each.
#include "compiler/pipeline/Pipeline.h"

#include "compiler/pipeline/ProgramTables.h"
#include "compiler/pipeline/Reconcile.h"
#include "dialects/graph/Annotations.h"
#include "dialects/plan/Plan.h"
#include "passes/Passes.h"

#include "mlir/Pass/PassManager.h"

namespace kiln {

static void lowerToPlan(Session &session, mlir::ModuleOp module, const Target &target, Phase phase,
                        const ProgramDecisions &decisions) {
  auto run = [&](std::unique_ptr<mlir::Pass> pass) {
    std::string name = pass->getArgument().str();
    mlir::PassManager manager(session.getContext());
    manager.addPass(std::move(pass));
    session.check(manager.run(module));
    session.dump(module, name);
  };

  bool isTraining = phase == Phase::Train;
  bool sharesLayers = decisions.tensorRanks.value > 1;
  session.dump(module, "frontend");
  run(createFuseAttention());
  if (decisions.unpad.value)
    run(createUnpad());
  if (decisions.prune.value) {
    run(createPruneRows());
    run(createWindowLoss());
  }
  if (sharesLayers) {
    run(createPropagateSharding());
    run(createPartition());
  }
  run(createFuseQkv());
  if (isTraining)
    run(createDifferentiate());
  if (sharesLayers)
    run(createSimplifyCollectives());
  if (isTraining && decisions.dataRanks.value > 1)
    run(createReduceGradients());
  if (isTraining) {
    run(createAddOptimizer());
    run(createRecompute());
  }
  run(createApplyPrecision());

  target.formDispatches(module, run, phase, decisions);
  run(createConvertToPlan());
  run(createPlanMemory({.alignment = target.getBufferAlignment()}));
}

static PlannedModel emitAndTabulate(ModelGraph plan, const Target &target) {
  pef::ProgramT program = tabulatePlan(*plan.module, plan.parameters);
  mlir::OwningOpRef<mlir::ModuleOp> loops = target.emitKernels(*plan.module, program);
  return {std::move(plan), std::move(loops), std::move(program)};
}

PlannedModel planModel(Session &session, const Model &model, const Target &target,
                       Decisions &decisions) {
  mlir::MLIRContext *context = session.getContext();
  ModelGraph graph =
      model.buildGraph(context, *decisions.program.tokenBudget.value, [&](const OpSite &site) {
        return toAttribute(context, decisions.at(site.path, site.kind), model.getOutline());
      });
  mlir::ModuleOp module = *graph.module;
  graph::setMesh(module, toAttribute(context, decisions.program));
  lowerToPlan(session, module, target, model.getPhase(), decisions.program);
  return emitAndTabulate(std::move(graph), target);
}

PlannedModel extractBinding(const PlannedModel &model, const Target &host) {
  mlir::ModuleOp module = model.plan.module.get().clone();
  for (auto entry : llvm::make_early_inc_range(module.getOps<plan::EntryOp>()))
    if (graph::getEntryRole(entry) != graph::EntryRole::Bind)
      entry.erase();
  for (auto kernel : llvm::make_early_inc_range(module.getOps<plan::KernelOp>()))
    if (kernel.symbolKnownUseEmpty(module))
      kernel.erase();
  return emitAndTabulate({module, model.plan.parameters}, host);
}

} // namespace kiln
