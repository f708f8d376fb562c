// The launches of attention, fused and plain. Their loops are in kernels/cuda/.
#include "compiler/backend/cuda/DeviceCall.h"
#include "compiler/backend/cuda/Emitters.h"
#include "dialects/kernel/Dropout.h"
#include "dialects/kernel/GenericAnalysis.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;

namespace kiln::cuda {

/// Starts a call whose first field is a `Heads`.
template <typename Op>
static DeviceCall withHeads(KernelBuilder &b, Op op, Value mask) {
  graph::HeadsAttr heads = op.getHeads();
  DeviceCall call(b);
  call.addTensor(op.getSpans()).addTensor(mask).addInt(b.getSize(op.getSpans().getType(), 0));
  call.addInt(heads.getCount()).addInt(heads.getSize()).addInt(heads.getLength());
  call.addInt(heads.getCausal()).addInt(heads.getWindow().value_or(-1));
  return call.addFloat(op.getScale().convertToDouble());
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
        .addFloat(root.getMaskedValue())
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

/// Defines a function from two integers to one, and returns its address.
static Value defineFunction(KernelBuilder &kernel, StringRef suffix,
                            function_ref<Expr(Expr, Expr)> formula) {
  auto b = ImplicitLocOpBuilder::atBlockBegin(kernel.getLoc(), &kernel.getDevice());
  Type i32 = b.getI32Type();
  auto function = LLVM::LLVMFuncOp::create(b, (kernel.getName() + suffix).str(),
                                           LLVM::LLVMFunctionType::get(i32, {i32, i32}),
                                           LLVM::Linkage::Internal);
  b.setInsertionPointToStart(function.addEntryBlock(b));
  Expr result = formula({b, function.getArgument(0)}, {b, function.getArgument(1)});
  LLVM::ReturnOp::create(b, result.convert(i32).value());
  return LLVM::AddressOfOp::create(kernel, function);
}

/// Adds the fields of a `Dropout`.
template <typename Op>
static void addDropout(KernelBuilder &b, DeviceCall &call, Op op) {
  if (!op.getRngKeys()) {
    call.addAddress(nullptr).addAddress(nullptr).addAddress(nullptr).addInt(0).addFloat(1);
    return;
  }
  double rate = op.getRate()->convertToDouble();
  auto drops = [&](Expr seed, Expr position) { return kernel::isDropped(seed, position, rate); };
  call.addAddress(defineFunction(b, "_seed", kernel::getDropoutSeed));
  call.addAddress(defineFunction(b, "_drops", drops));
  call.addTensor(op.getRngKeys()).addInt(b.getScalar(op.getKey())).addFloat(1 / (1 - rate));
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
    addDropout(b, call.addTensor(bias), op);
    finish(b, call.addShared(attentionSharedBytes(heads.getSize())));
    call.call(function + Twine(heads.getSize()));
    return getHeadGrid(op, llvm::divideCeil(heads.getLength(), tileRows));
  });
}

static SmallVector<Value> getStored(Operation *op) {
  return llvm::map_to_vector(op->getResults(), kernel::getStored);
}

void emit(StageList &stages, graph::AttentionOp root) {
  addFusedStage(stages, root, "", "kilnAttend", root.getBias(),
                [&](KernelBuilder &b, DeviceCall &call) {
                  for (Value result : getStored(root))
                    b.clearPadding(result);
                  call.addMatrix(getStored(root)[0]).addTensor(root.getLogSumExp());
                });
}

void emit(StageList &stages, graph::AttentionGradOp root) {
  graph::HeadsAttr heads = root.getHeads();
  int64_t rows = graph::getRows(root.getGradient().getType()).getBound();
  auto addGradients = [&](KernelBuilder &b, DeviceCall &call) {
    call.addMatrix(root.getGradient()).addMatrix(root.getOutput()).addTensor(root.getLogSumExp());
    addProjections(call, getStored(root), heads);
    Pointer notes = b.allocate(b.getI8Type(), heads.getCount() * rows * rowNoteBytes);
    call.addAddress(notes.address.value()).addInt(rows);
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
