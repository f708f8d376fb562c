// Builds and checks tensor types with a row space.
#include "dialects/graph/Graph.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace kiln::graph {

RowsAttr getRows(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  RowsAttr rows;
  // A layout encoding wraps the row space.
  if (tensor && tensor.getEncoding() && !tensor.hasStaticShape())
    tensor.getEncoding().walk([&](RowsAttr found) { rows = found; });
  return rows;
}

RankedTensorType getRowsType(RowsAttr rows, ArrayRef<int64_t> features, Type element) {
  SmallVector<int64_t> shape{ShapedType::kDynamic};
  llvm::append_range(shape, features);
  return RankedTensorType::get(shape, element, rows);
}

RankedTensorType withRows(Type type, RowsAttr rows) {
  return cast<RankedTensorType>(type).cloneWithEncoding(rows);
}

RankedTensorType withColumns(Type type, int64_t columns) {
  auto tensor = cast<RankedTensorType>(type);
  SmallVector<int64_t> shape(tensor.getShape());
  shape.back() = columns;
  return RankedTensorType::get(shape, tensor.getElementType(), tensor.getEncoding());
}

RankedTensorType getReducedType(RankedTensorType type, int64_t dimension) {
  SmallVector<int64_t> shape(type.getShape());
  shape.erase(shape.begin() + dimension);
  return RankedTensorType::get(shape, Float32Type::get(type.getContext()),
                               dimension == 0 ? nullptr : type.getEncoding());
}

SmallVector<int64_t> getBoundShape(Type type) {
  return llvm::map_to_vector(cast<RankedTensorType>(type).getShape(), [&](int64_t size) {
    return ShapedType::isDynamic(size) ? getRows(type).getBound() : size;
  });
}

LogicalResult verifyRows(Operation *op, StringRef role, Value value, RowsAttr rows,
                         ArrayRef<int64_t> features) {
  Type wanted = getRowsType(rows, features, getElementTypeOrSelf(value));
  if (value.getType() == wanted)
    return success();
  return op->emitOpError() << "wants " << role << " of type " << wanted << " but got "
                           << value.getType();
}

} // namespace kiln::graph
