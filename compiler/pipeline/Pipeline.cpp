// Runs the passes one by one, so that the IR can be dumped after each.
#include "compiler/pipeline/Pipeline.h"

#include "passes/Passes.h"

#include "mlir/Pass/PassManager.h"

namespace kiln {

void lowerToPlan(Session &session, mlir::ModuleOp module, const Target &target, Phase phase,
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

} // namespace kiln
