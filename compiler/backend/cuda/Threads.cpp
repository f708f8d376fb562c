// How the threads of a stage find their work and combine their results.
#include "compiler/backend/cuda/KernelBuilder.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"

using namespace mlir;

namespace kiln::cuda {

Expr KernelBuilder::getThread() {
  return {*this, gpu::ThreadIdOp::create(*this, gpu::Dimension::x)};
}

Expr KernelBuilder::getBlock(unsigned dimension) {
  if (memberBlock)
    return *memberBlock;
  return {*this, gpu::BlockIdOp::create(*this, static_cast<gpu::Dimension>(dimension))};
}

void KernelBuilder::barrier() { gpu::BarrierOp::create(*this); }

Expr KernelBuilder::combineThreads(Expr value, bool isSum, int64_t threads) {
  for (int32_t bit = warpLanes / 2; bit > 0; bit /= 2) {
    auto shuffle =
        gpu::ShuffleOp::create(*this, value.value(), bit, warpLanes, gpu::ShuffleMode::XOR);
    Expr other(*this, shuffle.getShuffleResult());
    value = isSum ? value + other : max(value, other);
  }
  if (threads == warpLanes)
    return value;
  Pointer warps = getShared(getF32Type(), threads / warpLanes);
  // Wait until all threads have read the values of any earlier call.
  barrier();
  when(equal(getThread() % warpLanes, 0), [&] { store(warps + getThread() / warpLanes, value); });
  barrier();
  return combineLanes(load(warps, getLanes(0, threads / warpLanes)), isSum);
}

void KernelBuilder::clearPadding(Value tensor) {
  auto type = cast<RankedTensorType>(tensor.getType());
  int64_t columns = ShapedType::getNumElements(type.getShape().drop_front());
  int64_t width = getVectorWidth(columns);
  Expr block = 0, blocks = 1;
  for (auto dimension : {gpu::Dimension::z, gpu::Dimension::y, gpu::Dimension::x}) {
    Expr size(*this, gpu::GridDimOp::create(*this, dimension));
    block = block * size + getBlock(static_cast<unsigned>(dimension));
    blocks = blocks * size;
  }
  loop(getSize(type, 0) * (columns / width) + block * stage.kernel.threads + getThread(),
       getPaddedSize(type, 0) * (columns / width), blocks * stage.kernel.threads,
       [&](Expr vector) { store(getData(tensor), getLanes(vector * width, width), 0); });
}

} // namespace kiln::cuda
