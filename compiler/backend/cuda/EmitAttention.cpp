// The launches of attention, fused and plain. Their loops are in kernels/cuda/.
#include "compiler/backend/cuda/DeviceCall.h"
#include "compiler/backend/cuda/Emitters.h"
#include "dialects/graph/Primitives.h"
#include "dialects/graph/ScalarBody.h"
#include "dialects/kernel/Dropout.h"
#include "dialects/kernel/GenericAnalysis.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace kiln::cuda {

/// Starts a call whose first field is a `Heads`. Without spans, a block has `spanRows` rows.
template <typename Op>
static DeviceCall withHeads(KernelBuilder &b, Op op, Value mask, int64_t spanRows = plainTileSize) {
  graph::HeadsAttr heads = op.getHeads();
  Value spans = op.getSpans(), counted = spans ? spans : op->getOperand(0);
  DeviceCall call(b);
  call.addTensor(spans).addTensor(mask).addInt(b.getSize(counted.getType(), 0)).addInt(spanRows);
  call.addInt(heads.getCount()).addInt(heads.getGroup()).addInt(heads.getSize());
  call.addInt(heads.getLength()).addInt(heads.getCausal()).addInt(heads.getWindow().value_or(-1));
  return call.addFloat(op.getScale().convertToDouble());
}

template <typename Op>
static Grid getHeadGrid(Op op, int64_t blocksPerHead, int64_t spanRows = plainTileSize) {
  Blocks sequences = op.getSpans()
                         ? Blocks{graph::getRows(op.getSpans().getType())}
                         : Blocks{graph::getRows(op->getOperand(0).getType()), 1, spanRows};
  return {Blocks::exactly(blocksPerHead), Blocks::exactly(op.getHeads().getCount()), sequences};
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
    return getHeadGrid(root, root.getSpans() ? side * side : side);
  });
}

void emit(StageList &stages, graph::PvOp root) {
  // The transposed form sums over the rows, so a block needs all of them.
  int64_t spanRows =
      root.getTransposed() ? graph::getRows(root.getWeights().getType()).getBound() : plainTileSize;
  stages.add("", plainThreads, [&](KernelBuilder &b) {
    b.clearPadding(root);
    withHeads(b, root, /*mask=*/nullptr, spanRows)
        .addMatrix(root.getWeights())
        .addMatrix(root.getValue())
        .addMatrix(root.getResult())
        .addInt(root.getTransposed())
        .addShared(plainSharedBytes)
        .call("kilnPv");
    graph::HeadsAttr heads = root.getHeads();
    int64_t rows = root.getSpans() || root.getTransposed() ? heads.getLength() : spanRows;
    return getHeadGrid(root, countTiles(rows) * countTiles(heads.getSize()), spanRows);
  });
}

/// Defines a function that computes a formula, and returns its address.
static Value defineFunction(KernelBuilder &kernel, StringRef suffix, Type result,
                            ArrayRef<Type> arguments, graph::Formula formula) {
  auto b = ImplicitLocOpBuilder::atBlockBegin(kernel.getLoc(), &kernel.getDevice());
  auto function = LLVM::LLVMFuncOp::create(b, (kernel.getName() + suffix).str(),
                                           LLVM::LLVMFunctionType::get(result, arguments),
                                           LLVM::Linkage::Internal);
  b.setInsertionPointToStart(function.addEntryBlock(b));
  auto values =
      llvm::map_to_vector(function.getArguments(), [&](Value value) { return Expr(b, value); });
  LLVM::ReturnOp::create(b, formula(values).convert(result).value());
  return LLVM::AddressOfOp::create(kernel, function);
}

/// Adds the fields of a `ScoreMod`.
template <typename Op>
static void addScoreMod(KernelBuilder &b, DeviceCall &call, Op op) {
  auto apply = [&](ArrayRef<Expr> x) {
    ImplicitLocOpBuilder &inner = x[0].getBuilder();
    graph::Evaluation formula(inner, op.getScoreMod().front(), x.drop_back());
    Expr result = formula.getResult(), one(inner, Expr(1.0).materialize(inner, b.getF32Type()));
    for (auto [index, derivative] : llvm::enumerate(formula.getGradients(one)))
      result = select(equal(x.back(), index), derivative, result);
    return result;
  };
  Type f32 = b.getF32Type(), i32 = b.getI32Type();
  call.addAddress(op.modifiesScores()
                      ? defineFunction(b, "_score_mod", f32, {f32, i32, f32, f32, i32}, apply)
                      : nullptr);
  std::array<Value, 3> tables{op.getBuckets(), op.getQueryTerms(), op.getKeyTerms()};
  call.addTensor(op.getPositions());
  for (Value table : tables)
    call.addTensor(table);
  for (Value table : tables)
    call.addInt(table ? graph::getColumns(table) : 0);
}

/// Adds the fields of a `Dropout`.
template <typename Op>
static void addDropout(KernelBuilder &b, DeviceCall &call, Op op) {
  if (!op.getRngKeys()) {
    call.addAddress(nullptr).addAddress(nullptr).addAddress(nullptr).addInt(0).addFloat(1);
    return;
  }
  double rate = op.getRate()->convertToDouble();
  Type i32 = b.getI32Type();
  call.addAddress(defineFunction(b, "_seed", i32, {i32, i32}, [](ArrayRef<Expr> x) {
    return kernel::getDropoutSeed(x[0], x[1]);
  }));
  call.addAddress(defineFunction(b, "_drops", i32, {i32, i32}, [&](ArrayRef<Expr> x) {
    return kernel::DropoutMask::ofHeads(rate, op.getHeads().getLength()).isDropped(x[0], x[1]);
  }));
  call.addTensor(op.getRngKeys()).addInt(b.getScalar(op.getKey())).addFloat(1 / (1 - rate));
}

/// Adds one matrix each for Q, K and V, which are three tensors or are side by side in one.
static void addProjections(DeviceCall &call, ArrayRef<Value> tensors, graph::HeadsAttr heads) {
  for (int64_t part = 0; part < 3; ++part)
    tensors.size() == 1 ? call.addMatrix(tensors[0], part * heads.getWidth())
                        : call.addMatrix(tensors[part]);
}

static SmallVector<Value> getStored(Operation *op) {
  return llvm::map_to_vector(op->getResults(), kernel::getStored);
}

namespace {

/// One of the kernels of fused attention.
struct FusedKernel {
  StringRef suffix, function;
  /// The matrices of a block's own rows that it multiplies by every tile.
  int64_t heldOperands;
  /// The most blocks whose registers fit a multiprocessor without spills, with heads of 64 in 16
  /// bits. More warps hide more of the wait for memory.
  int64_t residentBlocks;
};

} // namespace

template <typename Op>
static bool usesWgmma(const StageList &stages, Op op) {
  return stages.architecture.hasWarpgroups && op.getHeads().getSize() == warpgroupHeadSize &&
         !getElementTypeOrSelf(op.getProjections()[0]).isF32();
}

/// Adds a stage that calls the kernel with an `Attention`, followed by the fields that `finish`
/// adds.
template <typename Op>
static void addFusedStage(StageList &stages, Op op, const FusedKernel &fused,
                          function_ref<void(KernelBuilder &, DeviceCall &)> finish) {
  graph::HeadsAttr heads = op.getHeads();
  int64_t size = heads.getSize();
  auto call = [&](KernelBuilder &b, const Twine &function, int64_t sharedBytes) {
    DeviceCall call = withHeads(b, op, op.getMask());
    addProjections(call, llvm::to_vector(op.getProjections()), heads);
    addScoreMod(b, call, op);
    addDropout(b, call, op);
    finish(b, call.addShared(sharedBytes));
    call.call(function);
  };
  if (!op->hasAttr(kernel::tensorCoresMark))
    return stages.add(fused.suffix, plainThreads, [&](KernelBuilder &b) {
      call(b, fused.function, plainSharedBytes);
      return getHeadGrid(op, countTiles(heads.getLength()) * countTiles(size));
    });

  Type queries = op.getProjections()[0].getType();
  Format format = getFormat(getElementTypeOrSelf(queries));
  bool isNarrow = format != Format::F32;
  stages.add(fused.suffix, attentionThreads, [&](KernelBuilder &b) {
    // On sm_75, shared memory holds only one such block. Masks take more registers.
    if (stages.architecture.capability >= 80 && size <= 64 && isNarrow && !op.modifiesScores())
      b.setResidentBlocks(fused.residentBlocks -
                          (op.getMask() || (heads.getWindow() && !usesWgmma(stages, op))));
    if (usesWgmma(stages, op))
      call(b, fused.function + "InWarpgroups",
           streamBytes(size, format) + fused.heldOperands * heldOperandBytes);
    else
      call(b, fused.function + Twine(size), streamBytes(size, format));
    // Each sequence takes one slot more than its whole tiles. Half as many blocks again cover that
    // from a mean length of 128 on. Below it, some blocks take several slots.
    return Grid{Blocks::exactly(heads.getCount()), Blocks::covering(queries, 1, 3, 2L * tileRows)};
  });
}

void emit(StageList &stages, graph::AttentionOp root) {
  FusedKernel forward{"", "kilnAttend", /*heldOperands=*/1, /*residentBlocks=*/4};
  addFusedStage(stages, root, forward, [&](KernelBuilder &b, DeviceCall &call) {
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
    addProjections(call, ArrayRef(getStored(root)).take_front(root.getProjections().size()), heads);
    call.addTensor(root.getQueryTermGradient()).addTensor(root.getKeyTermGradient());
    Pointer notes = b.allocate(b.getI8Type(), heads.getCount() * rows * rowNoteBytes);
    call.addAddress(notes.address.value()).addInt(rows);
  };
  FusedKernel queries{"_queries", "kilnDifferentiateQueries", /*heldOperands=*/2,
                      /*residentBlocks=*/4};
  addFusedStage(stages, root, queries, [&](KernelBuilder &b, DeviceCall &call) {
    for (Value gradient : getStored(root))
      b.clearPadding(gradient);
    addGradients(b, call);
  });
  // This kernel has no register to spare. With a window, or with `mma`, three blocks spill.
  FusedKernel keys{"_keys", "kilnDifferentiateKeys", /*heldOperands=*/2,
                   /*residentBlocks=*/usesWgmma(stages, root) && !heads.getWindow() ? 3 : 2};
  addFusedStage(stages, root, keys, addGradients);
}

} // namespace kiln::cuda
