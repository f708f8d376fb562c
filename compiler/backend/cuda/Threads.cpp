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

SmallVector<OwnVector> KernelBuilder::getOwnVectors(int64_t columns, Expr thread, int64_t threads) {
  SmallVector<OwnVector> own;
  int64_t width = getVectorWidth(columns), vectors = columns / width;
  for (int64_t first = 0; first < vectors; first += threads) {
    Expr vector = thread + first;
    Expr exists = first + threads <= vectors ? Expr(true) : vector < vectors;
    own.push_back({getLanes(select(exists, vector, vectors - 1) * width, width), exists});
  }
  return own;
}

static Expr combine(Expr lhs, Expr rhs, bool isSum) { return isSum ? lhs + rhs : max(lhs, rhs); }

SmallVector<Expr> KernelBuilder::combineThreads(ArrayRef<Partial> partials, int64_t threads) {
  auto totals = llvm::map_to_vector(partials, [&](Partial partial) {
    for (int32_t bit = warpLanes / 2; bit > 0; bit /= 2) {
      auto other = gpu::ShuffleOp::create(*this, partial.value.value(), bit, warpLanes,
                                          gpu::ShuffleMode::XOR);
      partial.value = combine(partial.value, {*this, other.getShuffleResult()}, partial.isSum);
    }
    return partial.value;
  });
  int64_t warps = threads / warpLanes;
  if (warps == 1)
    return totals;

  Pointer shared = getShared(getF32Type(), totals.size() * warps);
  // Wait until all threads have read the values of any earlier call.
  barrier();
  when(equal(getThread() % warpLanes, 0), [&] {
    for (auto [index, total] : llvm::enumerate(totals))
      store(shared + index * warps + getThread() / warpLanes, total);
  });
  barrier();
  for (auto [index, total] : llvm::enumerate(totals)) {
    total = load(shared + index * warps);
    for (int64_t warp = 1; warp < warps; ++warp)
      total = combine(total, load(shared + (index * warps + warp)), partials[index].isSum);
  }
  return totals;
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
