// Runs the passes one by one, so that the IR can be dumped after each.
#include "compiler/pipeline/Pipeline.h"

#include "passes/Passes.h"

#include "mlir/Pass/PassManager.h"

namespace kiln {

void lowerToPlan(Session &session, mlir::ModuleOp module, Phase phase,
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

  run(createLowerToLinalg());
  run(createAssignLayouts({.transient = isTraining}));
  run(createHoistWeights({.keepMasters = isTraining}));
  run(createFormDispatches({.fuseRows = decisions.optLevel.value > 0}));

  run(createConvertToPlan());
  run(createPlanMemory());
}

} // namespace kiln
