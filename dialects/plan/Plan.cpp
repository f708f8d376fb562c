// Registers the plan dialect and checks its references.
#include "dialects/plan/Plan.h"

#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

#include "dialects/plan/Dialect.cpp.inc"
#include "dialects/plan/Enums.cpp.inc"

#define GET_TYPEDEF_CLASSES
#include "dialects/plan/Types.cpp.inc"

#define GET_OP_CLASSES
#include "dialects/plan/Ops.cpp.inc"

using namespace mlir;

namespace kiln::plan {

void PlanDialect::initialize() {
  addTypes<
#define GET_TYPEDEF_LIST
#include "dialects/plan/Types.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "dialects/plan/Ops.cpp.inc"
      >();
}

SmallVector<Type> getSignature(KernelOp kernel) {
  SmallVector<Type> types(kernel.getBody()->getArgumentTypes());
  llvm::append_range(types, kernel.getBody()->getTerminator()->getOperandTypes());
  return types;
}

SmallVector<Type> getSignature(LaunchOp launch) {
  return llvm::map_to_vector(launch.getOperandTypes(), [](Type type) -> Type {
    auto buffer = dyn_cast<BufferType>(type);
    return buffer ? buffer.getTensor() : type;
  });
}

graph::RowsAttr getFirstWindow(graph::RowsAttr rows) {
  return rows.isWindow() ? graph::RowsAttr::get(rows.getContext(), rows.getName(), rows.getBound(),
                                                0, /*fixed=*/false)
                         : rows;
}

SmallVector<graph::RowsAttr> getRowSpaces(TypeRange signature) {
  SmallVector<graph::RowsAttr> spaces;
  for (Type type : signature)
    if (graph::RowsAttr rows = graph::getRows(type); rows && !llvm::is_contained(spaces, rows))
      spaces.push_back(rows);
  return spaces;
}

int64_t AllocOp::getByteSize() { return kernel::getByteSize(getType().getTensor()); }

LogicalResult AddressOp::verifySymbolUses(SymbolTableCollection &symbols) {
  auto global = symbols.lookupNearestSymbolFrom<GlobalOp>(*this, getGlobalAttr());
  if (!global || global.getType() != getType().getTensor())
    return emitOpError() << "wants a global of type " << getType().getTensor();
  return success();
}

LogicalResult LaunchOp::verifySymbolUses(SymbolTableCollection &symbols) {
  auto kernel = symbols.lookupNearestSymbolFrom<KernelOp>(*this, getKernelAttr());
  AttrTypeReplacer windows;
  windows.addReplacement(getFirstWindow);
  auto wanted =
      llvm::map_to_vector(getSignature(*this), [&](Type type) { return windows.replace(type); });
  if (!kernel || getSignature(kernel) != wanted)
    return emitOpError() << "wants a kernel that takes " << wanted;
  return success();
}

} // namespace kiln::plan
