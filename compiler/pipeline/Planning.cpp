// Tries plans until one fits. A plan takes a fraction of a second, so no estimate is needed.
#include "compiler/pipeline/Planning.h"

#include "compiler/pipeline/Pipeline.h"
#include "compiler/pipeline/ProgramTables.h"
#include "compiler/pipeline/Reconcile.h"
#include "runtime/base/ByteSize.h"
#include "runtime/base/Error.h"
#include "runtime/pef/MemoryUse.h"

namespace kiln {

static PlannedModel emitAndTabulate(ModelGraph plan) {
  cpu::KernelCode code = cpu::emitKernels(*plan.module);
  pef::ProgramT program = tabulatePlan(*plan.module, plan.parameters);
  program.scratch_bytes = code.scratchBytes;
  return {std::move(plan), std::move(code), std::move(program)};
}

PlannedModel planModel(Session &session, const Model &model, const cpu::Target &target,
                       Decisions &decisions) {
  mlir::MLIRContext *context = session.getContext();
  ModelGraph graph =
      model.buildGraph(context, *decisions.program.tokenBudget.value, [&](const OpSite &site) {
        return toAttribute(context, decisions.at(site.path, site.kind));
      });
  mlir::ModuleOp module = *graph.module;
  module->setAttr(kernel::TargetAttr::attributeName, target.describe(context));
  lowerToPlan(session, module, decisions.program);
  return emitAndTabulate(std::move(graph));
}

PlannedModel extractBinding(const PlannedModel &model) {
  mlir::ModuleOp module = model.plan.module.get().clone();
  for (auto entry : llvm::make_early_inc_range(module.getOps<plan::EntryOp>()))
    if (entry.getSymName() != "bind")
      entry.erase();
  for (auto kernel : llvm::make_early_inc_range(module.getOps<plan::KernelOp>()))
    if (kernel.symbolKnownUseEmpty(module))
      kernel.erase();
  return emitAndTabulate({module, model.plan.parameters});
}

void fitMemoryBudget(const Model &model, const cpu::Target &target, Decisions &decisions) {
  const Decision<std::optional<uint64_t>> &limit = decisions.program.memoryBudget;
  if (!limit.value)
    return;
  Decision<std::optional<int64_t>> &tokens = decisions.program.tokenBudget;
  Session session;
  while (true) {
    uint64_t needed = pef::memoryUse(planModel(session, model, target, decisions).program, 1);
    if (needed <= *limit.value)
      return;
    if (tokens.stated || *tokens.value == model.getMaxSeqLength())
      throw badInput("{}: the memory budget of {} cannot be met. The smallest that can{} is {}MiB",
                     limit.origin, spellByteSize(*limit.value),
                     tokens.stated ? ", with this token_budget," : "",
                     llvm::divideCeil(needed, 1 << 20));
    tokens.settle(std::max(*tokens.value * 3 / 4, model.getMaxSeqLength()), "memory_budget");
  }
}

} // namespace kiln
