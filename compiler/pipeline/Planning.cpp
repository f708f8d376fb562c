// Runs the front end, the passes and the back end's loop generation.
#include "compiler/pipeline/Planning.h"

#include "compiler/pipeline/Pipeline.h"
#include "compiler/pipeline/ProgramTables.h"
#include "compiler/pipeline/Reconcile.h"
#include "dialects/graph/Annotations.h"
#include "dialects/plan/Plan.h"

namespace kiln {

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
