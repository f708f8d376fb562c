// The launches of attention, fused and plain. Their loops are in kernels/cuda/.
#include "compiler/backend/cuda/DeviceCall.h"
#include "compiler/backend/cuda/Emitters.h"
#include "dialects/kernel/Dropout.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace kiln::cuda {

/// Starts a call whose first field is a `Heads`.
template <typename Op>
static DeviceCall withHeads(KernelBuilder &b, Op op, Value mask) {
  graph::HeadsAttr heads = op.getHeads();
  DeviceCall call(b);
  call.addTensor(op.getSpans()).addTensor(mask).addInt(b.getSize(op.getSpans().getType(), 0));
  call.addInt(heads.getCount()).addInt(heads.getSize()).addInt(heads.getLength());
  return call.addInt(heads.getCausal()).addFloat(op.getScale().convertToDouble());
}

template <typename Op>
static Grid getHeadGrid(Op op, int64_t blocksPerHead) {
  return {Blocks::exactly(blocksPerHead), Blocks::exactly(op.getHeads().getCount()),
          Blocks{graph::getRows(op.getSpans().getType())}};
}

static int64_t countTiles(int64_t extent) { return llvm::divideCeil(extent, plainTileSize); }

void emit(StageList &stages, graph::ScoresOp root) {
  stages.add("", plainThreads, [&](KernelBuilder &b) {
    b.clearPadding(root);
    withHeads(b, root, root.getMask())
        .addMatrix(root.getQuery())
        .addMatrix(root.getKey())
        .addMatrix(root.getResult())
        .addFloat(graph::ScoresOp::maskedScore)
        .addShared(plainSharedBytes)
        .call("kilnScores");
    int64_t side = countTiles(root.getHeads().getLength());
    return getHeadGrid(root, side * side);
  });
}

void emit(StageList &stages, graph::PvOp root) {
  stages.add("", plainThreads, [&](KernelBuilder &b) {
    b.clearPadding(root);
    withHeads(b, root, /*mask=*/nullptr)
        .addMatrix(root.getWeights())
        .addMatrix(root.getValue())
        .addMatrix(root.getResult())
        .addInt(root.getTransposed())
        .addShared(plainSharedBytes)
        .call("kilnPv");
    graph::HeadsAttr heads = root.getHeads();
    return getHeadGrid(root, countTiles(heads.getLength()) * countTiles(heads.getSize()));
  });
}

/// Defines a function from RNG key, op key and position to the dropout factor, and returns its
/// address.
static Value defineDropout(KernelBuilder &kernel, double rate) {
  auto b = ImplicitLocOpBuilder::atBlockBegin(kernel.getLoc(), &kernel.getDevice());
  Type i32 = b.getI32Type();
  auto function = LLVM::LLVMFuncOp::create(
      b, (kernel.getName() + "_dropout").str(),
      LLVM::LLVMFunctionType::get(b.getF32Type(), {i32, i32, i32}), LLVM::Linkage::Internal);
  b.setInsertionPointToStart(function.addEntryBlock(b));
  auto get = [&](unsigned index) { return Expr(b, function.getArgument(index)); };
  LLVM::ReturnOp::create(b, kernel::getDropoutFactor(get(0), get(1), get(2), rate).value());
  return LLVM::AddressOfOp::create(kernel, function);
}

/// Adds one matrix each for Q, K and V, which are three tensors or are side by side in one.
static void addProjections(DeviceCall &call, ArrayRef<Value> tensors, graph::HeadsAttr heads) {
  for (int64_t part = 0; part < 3; ++part)
    tensors.size() == 1 ? call.addMatrix(tensors[0], part * heads.getWidth())
                        : call.addMatrix(tensors[part]);
}

/// Adds a stage that calls `function` with an `Attention`, followed by the fields that `finish`
/// adds.
template <typename Op>
static void addFusedStage(StageList &stages, Op op, StringRef suffix, StringRef function,
                          Value bias, function_ref<void(KernelBuilder &, DeviceCall &)> finish) {
  graph::HeadsAttr heads = op.getHeads();
  stages.add(suffix, attentionThreads, [&](KernelBuilder &b) {
    DeviceCall call = withHeads(b, op, op.getMask());
    addProjections(call, llvm::to_vector(op.getProjections()), heads);
    call.addTensor(bias).addTensor(op.getRngKeys());
    if (op.getRngKeys())
      call.addAddress(defineDropout(b, op.getRate()->convertToDouble()))
          .addInt(b.getScalar(op.getKey()));
    else
      call.addAddress(nullptr).addInt(0);
    finish(b, call.addShared(attentionSharedBytes(heads.getSize())));
    call.call(function + Twine(heads.getSize()));
    return getHeadGrid(op, llvm::divideCeil(heads.getLength(), tileRows));
  });
}

/// Returns the tensors that an op's results are stored to. If a rounding was folded into the op,
/// that is the rounding's result.
static SmallVector<Value> getStored(Operation *op) {
  return llvm::map_to_vector(op->getResults(), [](Value result) -> Value {
    Operation *user = *result.user_begin();
    return isa<kernel::YieldOp>(user) ? result : user->getResult(0);
  });
}

void emit(StageList &stages, graph::AttentionOp root) {
  addFusedStage(stages, root, "", "kilnAttend", root.getBias(),
                [&](KernelBuilder &b, DeviceCall &call) {
                  b.clearPadding(getStored(root)[0]);
                  call.addMatrix(getStored(root)[0]);
                });
}

void emit(StageList &stages, graph::AttentionGradOp root) {
  graph::HeadsAttr heads = root.getHeads();
  int64_t rows = graph::getRows(root.getGradient().getType()).getBound();
  auto addGradients = [&](KernelBuilder &b, DeviceCall &call) {
    addProjections(call.addMatrix(root.getGradient()), getStored(root), heads);
    Type element = getElementTypeOrSelf(root.getProjections()[0]);
    call.addMatrix(b.allocate(element, rows * heads.getWidth()), heads.getWidth());
    call.addAddress(b.allocate(b.getF32Type(), 2 * rows * heads.getCount()).address.value());
  };
  addFusedStage(stages, root, "_queries", "kilnDifferentiateQueries", /*bias=*/nullptr,
                [&](KernelBuilder &b, DeviceCall &call) {
                  for (Value gradient : getStored(root))
                    b.clearPadding(gradient);
                  addGradients(b, call);
                });
  addFusedStage(stages, root, "_keys", "kilnDifferentiateKeys", /*bias=*/nullptr, addGradients);
}

} // namespace kiln::cuda
