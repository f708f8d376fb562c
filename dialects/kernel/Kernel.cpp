// Registers the kernel dialect, and implements its attributes and its ops' verifiers.
#include "dialects/kernel/Kernel.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/DialectImplementation.h"
#include "mlir/Interfaces/DestinationStyleOpInterface.h"
#include "llvm/ADT/TypeSwitch.h"

#include "dialects/kernel/Dialect.cpp.inc"
#include "dialects/kernel/Enums.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "dialects/kernel/Attributes.cpp.inc"

#define GET_OP_CLASSES
#include "dialects/kernel/Ops.cpp.inc"

using namespace mlir;

namespace kiln::kernel {

void KernelDialect::initialize() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "dialects/kernel/Attributes.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "dialects/kernel/Ops.cpp.inc"
      >();
}

TargetAttr TargetAttr::lookup(Operation *op) {
  for (; op; op = op->getParentOp())
    if (auto target = op->getAttrOfType<TargetAttr>(attributeName))
      return target;
  return {};
}

MicrokernelAttr TargetAttr::getMicrokernel(Type stored) const {
  for (MicrokernelAttr microkernel : getMicrokernels())
    if (microkernel.getElement() == stored)
      return microkernel;
  return getMicrokernels().front();
}

SharedLayoutAttr TargetAttr::getWeightLayout(Type stored) const {
  for (SharedLayoutAttr layout : getSharedLayouts())
    if (layout.getElement() == stored)
      return layout;
  MicrokernelAttr own = getMicrokernel(stored);
  return SharedLayoutAttr::get(getContext(), stored, own.getGroup(), own.getKUnit(),
                               own.getInt8Form() == Int8Form::U8S8Acc16);
}

Type MicrokernelAttr::getLhsElement() const {
  return getInt8Form() == Int8Form::S16S8 ? IntegerType::get(getContext(), 16) : getElement();
}

Type MicrokernelAttr::getAccumulatorElement() const {
  Builder builder(getContext());
  return getElement().isInteger() ? Type(builder.getI32Type()) : Type(builder.getF32Type());
}

bool MicrokernelAttr::canReadInPlace(RankedTensorType lhs, int64_t rowStride) const {
  if (lhs.getElementType() != getLhsElement() || lhs.getDimSize(1) % getKUnit() != 0)
    return false;
  // Rows that are a large power of two apart map to the same cache sets and evict each other. That
  // starts at a smaller stride if the microkernel reads more rows than the cache has ways.
  constexpr int64_t cacheWays = 8;
  int64_t conflictingBytes = getRows() <= cacheWays ? 8192 : 2048;
  return rowStride * lhs.getElementTypeBitWidth() / 8 % conflictingBytes != 0;
}

PanelsAttr getPanels(Type type) {
  return dyn_cast_if_present<PanelsAttr>(cast<RankedTensorType>(type).getEncoding());
}

int64_t getByteSize(Type type) {
  SmallVector<int64_t> shape = graph::getBoundShape(type);
  if (PanelsAttr panels = getPanels(type)) {
    shape[0] = llvm::alignTo(shape[0], panels.getKUnit());
    shape[1] = llvm::alignTo(shape[1], panels.getWidth());
  }
  return ShapedType::getNumElements(shape) * cast<ShapedType>(type).getElementTypeBitWidth() / 8;
}

Operation *getRoot(Block &body) {
  if (auto matmuls = body.getOps<MatmulOp>(); !matmuls.empty())
    return *matmuls.begin();
  return &*llvm::find_if(body, [](Operation &op) { return !isa<InitOp>(op); });
}

BlockArgument getOverwrittenArgument(Block &body, unsigned index) {
  Value value = body.getTerminator()->getOperand(index);
  if (auto member = value.getDefiningOp<DispatchOp>()) {
    BlockArgument old =
        getOverwrittenArgument(*member.getBody(), cast<OpResult>(value).getResultNumber());
    return old ? cast<BlockArgument>(member.getOperand(old.getArgNumber())) : nullptr;
  }
  while (auto producer = value.getDefiningOp<DestinationStyleOpInterface>())
    value = producer.getTiedOpOperand(cast<OpResult>(value))->get();
  return dyn_cast<BlockArgument>(value);
}

LogicalResult DispatchOp::verifyRegions() {
  if (!llvm::equal(getBody()->getArgumentTypes(), getInputs().getTypes()))
    return emitOpError("wants a body whose arguments have the types of its inputs");
  auto yield = dyn_cast<YieldOp>(getBody()->getTerminator());
  if (!yield || !llvm::equal(yield.getOperandTypes(), getResultTypes()))
    return emitOpError("wants a body that yields the types of its results");
  return success();
}

/// The rows and columns of a matrix or of its transpose.
static std::array<int64_t, 2> getMatrixShape(Value matrix, bool transpose) {
  auto type = cast<RankedTensorType>(matrix.getType());
  return {type.getDimSize(transpose ? 1 : 0), type.getDimSize(transpose ? 0 : 1)};
}

LogicalResult MatmulOp::verify() {
  auto [rows, k] = getMatrixShape(getLhs(), getTransposeLhs());
  auto [rhsK, columns] = getMatrixShape(getRhs(), getTransposeRhs());
  if (k != rhsK || getMatrixShape(getResult(), false) != std::array{rows, columns})
    return emitOpError() << "cannot make " << getType() << " from " << getOperandTypes();
  if (getPanels(getLhs().getType()) || (getPanels(getRhs().getType()) && getTransposeRhs()))
    return emitOpError("reads panels only as its right operand, and not transposed");

  BlockingAttr blocking = getBlockingAttr();
  TargetAttr target = TargetAttr::lookup(*this);
  if (!blocking || !target)
    return success();
  MicrokernelAttr microkernel = target.getMicrokernel(getLhs().getType().getElementType());
  if (getUnsignedLhs() != microkernel.hasUnsignedLhs())
    return emitOpError() << "differs in the sign of its left operand from " << microkernel;
  auto isMultiple = [](int64_t size, int64_t unit) { return size > 0 && size % unit == 0; };
  if (!isMultiple(blocking.getRows(), 1) ||
      !isMultiple(blocking.getColumns(), target.getTileColumns()) ||
      !isMultiple(blocking.getK(), microkernel.getKUnit()))
    return emitOpError() << "wants blocks of whole panels but got " << blocking;
  return success();
}

double MatmulOp::getFlops() {
  SmallVector<int64_t> result = graph::getBoundShape(getType());
  int64_t k = graph::getBoundShape(getLhs().getType())[getKDimension()];
  return 2.0 * result[0] * result[1] * k;
}

LogicalResult PackOp::verify() {
  if (!getPanels(getType()) ||
      getMatrixShape(getSource(), getTranspose()) != getMatrixShape(getResult(), false))
    return emitOpError() << "wants panels of its source's shape but got " << getType();
  PanelsAttr source = getPanels(getSource().getType());
  if (source && !(getTranspose() && source.isTransposable() && source == getPanels(getType())))
    return emitOpError("can repack panels only to transpose them, and only without groups");
  return success();
}

LogicalResult UnfoldOp::verify() {
  RankedTensorType source = getSource().getType();
  if (getType().getElementType() != source.getElementType())
    return emitOpError() << "wants a result of " << source.getElementType() << " but got "
                         << getType().getElementType();
  int64_t channels = source.getDimSize(1), window = getType().getDimSize(1);
  if (channels <= 0 || window <= 0 || window % channels != 0)
    return emitOpError() << "wants windows of whole source rows but got " << getType() << " from "
                         << source;
  auto matmul = getResult().hasOneUse() ? dyn_cast<MatmulOp>(*getResult().user_begin()) : nullptr;
  if (!matmul || matmul.getLhs() != getResult() || matmul.getTransposeLhs())
    return emitOpError("wants to be used only as the untransposed left operand of one matmul");
  return success();
}

} // namespace kiln::kernel
