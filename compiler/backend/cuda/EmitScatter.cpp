// The two launches that add rows into a table. Their loops are in kernels/cuda/Scatter.h.
#include "compiler/backend/cuda/DeviceCall.h"
#include "compiler/backend/cuda/Emitters.h"

using namespace mlir;

namespace kiln::cuda {

/// The table's padding rows, if it has any, are already zero.
void emit(StageList &stages, graph::ScatterAddOp root) {
  RankedTensorType updates = root.getRows().getType();
  int64_t rows = graph::getRows(updates).getBound(), columns = updates.getDimSize(1);
  auto addStage = [&](StringRef suffix, StringRef function) {
    stages.add(suffix, scatterThreads, [&](KernelBuilder &b) {
      DeviceCall call(b);
      call.addTensor(root.getIndices()).addMatrix(root.getRows()).addMatrix(root.getResult());
      call.addMatrix(b.allocate(b.getF32Type(), rows * columns), columns);
      call.addAddress(b.allocate(b.getI32Type(), rows).address.value());
      call.addInt(b.getSize(updates, 0));
      call.addInt(static_cast<int64_t>(root.getSkippedRow().value_or(-1)));
      call.addInt(static_cast<int64_t>(root.getMaximum())).call(function);
      return Grid{Blocks::covering(updates, 1, warpLanes, scatterThreads),
                  Blocks::exactly(llvm::divideCeil(columns, scatterColumns))};
    });
  };
  addStage("_chunks", "kilnScatterChunks");
  addStage("_leaders", "kilnScatterLeaders");
}

} // namespace kiln::cuda
