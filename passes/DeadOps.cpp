// One backward walk suffices, since entry points are straight-line code.
#include "passes/DeadOps.h"

#include "dialects/graph/Graph.h"

using namespace mlir;

namespace kiln {

void eraseDeadOps(ModuleOp module) {
  for (auto entry : module.getOps<graph::EntryOp>())
    for (Operation &op : llvm::make_early_inc_range(llvm::reverse(*entry.getBody())))
      if (isOpTriviallyDead(&op))
        op.erase();
}

} // namespace kiln
