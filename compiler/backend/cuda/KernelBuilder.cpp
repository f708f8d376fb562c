// A stage's function, its arguments and its memory.
#include "compiler/backend/cuda/KernelBuilder.h"

#include "compiler/backend/cuda/Backend.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"

#include <numeric>

using namespace mlir;

namespace kiln::cuda {

static constexpr unsigned globalSpace = 1, sharedSpace = 3;
static constexpr StringLiteral sharedName = "kiln_shared";
/// The bytes that one instruction can load or store.
static constexpr int64_t accessBytes = 16;
/// A swizzled tile starts at a multiple of its pattern's period.
static constexpr int64_t sharedAlignment = 1024;
/// A kernel's parameters may take 4 KiB in all. This limit leaves room for the row counts and the
/// workspace.
static constexpr size_t maxDirectOperands = 480;

int64_t getVectorWidth(Block &body, int64_t columns) {
  auto isNarrow = [](Type type) {
    return getElementTypeOrSelf(type).getIntOrFloatBitWidth() == 16;
  };
  bool anyIsNarrow = llvm::any_of(body.getArgumentTypes(), isNarrow) ||
                     llvm::any_of(body.getTerminator()->getOperandTypes(), isNarrow);
  return ShapedType::isDynamic(columns) ? 1
                                        : std::gcd(columns, accessBytes / (anyIsNarrow ? 2 : 4));
}

Block &createDeviceModule(ModuleOp code) {
  code.getContext()
      ->loadDialect<gpu::GPUDialect, LLVM::LLVMDialect, scf::SCFDialect, vector::VectorDialect>();
  auto b = ImplicitLocOpBuilder::atBlockBegin(code.getLoc(), code.getBody());
  Block *body = gpu::GPUModuleOp::create(b, "kernels").getBody();
  b.setInsertionPointToStart(body);
  LLVM::GlobalOp::create(b, LLVM::LLVMArrayType::get(b.getI8Type(), 0), /*isConstant=*/false,
                         LLVM::Linkage::External, sharedName, Attribute(), sharedAlignment,
                         sharedSpace);
  return *body;
}

KernelBuilder::KernelBuilder(plan::KernelOp source, Block &device, Stage &stage)
    : LoopBuilder(*source.getBody(), source.getContext()), device(device), stage(stage) {
  roundsBf16 = true;
  symbolOwner = device.getParentOp();
  tableSpace = globalSpace;
  setInsertionPointToEnd(&device);
  auto op = gpu::GPUFuncOp::create(*this, getName(), getFunctionType({}, {}));
  function = op;
  op->setAttr(gpu::GPUDialect::getKernelFuncAttrName(), getUnitAttr());
  op.setKnownBlockSize(ArrayRef{static_cast<int32_t>(stage.kernel.threads), 1, 1});
  // Without this, ptxas spills a few registers whenever that lets one more block be resident.
  setResidentBlocks(1);
  setInsertionPointToStart(&op.front());
  setInsertionPoint(gpu::ReturnOp::create(*this));

  if (isa<kernel::DispatchOp>(kernel::getRoot(*body)) || getOperands().size() > maxDirectOperands) {
    takeArgument(/*isAddress=*/true);
    stage.kernel.indirect = true;
    takenArguments = 0;
  }
  // The members of a batch bind their operands in `enter`.
  if (isa<kernel::DispatchOp>(kernel::getRoot(*body)))
    return;
  bindOperands([&](int64_t, bool isAddress) { return takeArgument(isAddress); });
  for (graph::RowsAttr rows : plan::getRowSpaces(plan::getSignature(source))) {
    Pointer counts{{*this, takeArgument(/*isAddress=*/true)}, getI32Type()};
    rowCounts.try_emplace(rows, load(counts).convert(getIndexType()));
    paddedCounts.try_emplace(rows, load(counts + 1).convert(getIndexType()));
  }
}

/// Finishes the function's signature. Its pointers are `noalias`, because a result that overwrites
/// an operand is accessed through that operand's pointer. Their alignment lets LLVM use vector
/// accesses.
// NOLINTNEXTLINE(bugprone-exception-escape): an address is never a literal.
KernelBuilder::~KernelBuilder() {
  function.setType(getFunctionType(function.front().getArgumentTypes(), {}));
  for (BlockArgument argument : function.getArguments())
    if (isa<LLVM::LLVMPointerType>(argument.getType()))
      function.setArgAttr(argument.getArgNumber(), "llvm.noalias", getUnitAttr());
  auto promiseAlignment = [&](Value address) {
    if (auto argument = dyn_cast_if_present<BlockArgument>(address))
      function.setArgAttr(argument.getArgNumber(), "llvm.align", getI64IntegerAttr(accessBytes));
  };
  for (const Pointer &buffer : llvm::make_second_range(buffers))
    promiseAlignment(buffer.address.value());
  promiseAlignment(workspace);
}

void KernelBuilder::setResidentBlocks(int64_t count) {
  function->setAttr("nvvm.minctasm", getI32IntegerAttr(count));
}

Value KernelBuilder::takeArgument(bool isAddress) {
  if (stage.kernel.indirect)
    return loadArgument(takenArguments++, isAddress);
  Type address = LLVM::LLVMPointerType::get(getContext(), globalSpace);
  return function.front().addArgument(isAddress ? address : getI64Type(), getLoc());
}

Value KernelBuilder::loadArgument(Expr index, bool isAddress) {
  Expr word = load(Pointer{{*this, function.front().getArgument(0)}, getI64Type()} + index);
  if (!isAddress)
    return word.value();
  return LLVM::IntToPtrOp::create(*this, LLVM::LLVMPointerType::get(getContext(), globalSpace),
                                  word.value());
}

void KernelBuilder::bindOperands(function_ref<Value(int64_t, bool)> getArgument) {
  for (auto [index, operand] : llvm::enumerate(getOperands())) {
    auto tensor = dyn_cast<RankedTensorType>(operand.getType());
    Expr word(*this, getArgument(index, tensor != nullptr));
    if (!tensor) {
      scalars.try_emplace(operand, word.convert(getIndexType()).convert(operand.getType()));
      continue;
    }
    if (auto address = word.value().getDefiningOp<LLVM::IntToPtrOp>()) {
      // An address that was loaded from memory has no alignment attribute. Masking its low bits
      // tells LLVM the same.
      Expr aligned = Expr(*this, address.getArg()) & -accessBytes;
      word = {*this, LLVM::IntToPtrOp::create(*this, address.getType(), aligned.value())};
    }
    Pointer data{word, tensor.getElementType()};
    if (index >= body->getNumArguments())
      if (Value old = kernel::getOverwrittenArgument(*body, index - body->getNumArguments()))
        data = getData(old);
    buffers.try_emplace(operand, data);
  }
}

void KernelBuilder::enter(Block &member, Expr block, function_ref<Expr(int64_t)> getArgumentIndex) {
  body = &member;
  memberBlock = block;
  bindOperands([&](int64_t index, bool isAddress) {
    return loadArgument(getArgumentIndex(index), isAddress);
  });
}

Expr KernelBuilder::getPaddedSize(Type tensor, int64_t dimension) const {
  Expr size = getSize(tensor, dimension);
  return size.known() ? size : paddedCounts.at(graph::getRows(tensor));
}

Pointer KernelBuilder::getShared(Type element, int64_t count) {
  Type type = LLVM::LLVMPointerType::get(getContext(), sharedSpace);
  Pointer start{{*this, LLVM::AddressOfOp::create(*this, type, sharedName)}, element};
  // LLVM may widen the last load to a whole aligned access.
  uint32_t bytes = llvm::alignTo(count * start.getElementBytes(), accessBytes);
  stage.kernel.shared_bytes = std::max(stage.kernel.shared_bytes, bytes);
  return start;
}

Pointer KernelBuilder::allocate(Type element, int64_t count) {
  if (!workspace)
    workspace = takeArgument(/*isAddress=*/true);
  Pointer start{(Pointer{{*this, workspace}, getI8Type()} + stage.workspaceBytes).address, element};
  stage.workspaceBytes += llvm::alignTo(count * start.getElementBytes(), bufferAlignment);
  return start;
}

} // namespace kiln::cuda
