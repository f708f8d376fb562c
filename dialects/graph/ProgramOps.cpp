// Checks that reads and writes name a parameter or state of their own type.
#include "dialects/graph/Graph.h"

using namespace mlir;

namespace kiln::graph {

static LogicalResult verifyGlobalUse(Operation *op, FlatSymbolRefAttr name, Type type,
                                     SymbolTableCollection &symbols) {
  Operation *global = symbols.lookupNearestSymbolFrom(op, name);
  if (!isa_and_present<ParameterOp, StateOp>(global))
    return op->emitOpError() << "wants a parameter or state, and " << name << " is neither";
  Type declared = global->getAttrOfType<TypeAttr>("type").getValue();
  if (declared != type)
    return op->emitOpError() << "uses " << name << " as " << type << " but it is " << declared;
  return success();
}

LogicalResult ReadOp::verifySymbolUses(SymbolTableCollection &symbols) {
  return verifyGlobalUse(*this, getGlobalAttr(), getType(), symbols);
}

LogicalResult WriteOp::verifySymbolUses(SymbolTableCollection &symbols) {
  return verifyGlobalUse(*this, getGlobalAttr(), getValue().getType(), symbols);
}

} // namespace kiln::graph
