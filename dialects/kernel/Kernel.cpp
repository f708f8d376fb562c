// Registers the kernel dialect and defines its attributes.
#include "dialects/kernel/Kernel.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

#include "dialects/kernel/Dialect.cpp.inc"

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

TileAttr TargetAttr::getTile(Type stored) const {
  for (TileAttr tile : getTiles())
    if (tile.getElement() == stored)
      return tile;
  return getTiles().front();
}

Type TileAttr::getSumElement() const {
  Builder builder(getContext());
  return getElement().isInteger() ? Type(builder.getI32Type()) : Type(builder.getF32Type());
}

PanelsAttr getPanels(Type type) {
  return dyn_cast_if_present<PanelsAttr>(cast<RankedTensorType>(type).getEncoding());
}

int64_t getByteSize(Type type) {
  SmallVector<int64_t> shape = graph::getBoundShape(type);
  if (PanelsAttr panels = getPanels(type)) {
    shape[0] = llvm::alignTo(shape[0], panels.getDepthUnit());
    shape[1] = llvm::alignTo(shape[1], panels.getWidth());
  }
  return ShapedType::getNumElements(shape) * cast<ShapedType>(type).getElementTypeBitWidth() / 8;
}

} // namespace kiln::kernel
