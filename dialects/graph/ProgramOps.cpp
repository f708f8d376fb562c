// Verifies entry points, and the reads and writes of parameters and states.
#include "dialects/graph/Graph.h"

using namespace mlir;

namespace kiln::graph {

bool EntryOp::hasHalves() {
  auto isGradient = [](InputOp input) { return input.getPort() == "loss_gradient"; };
  return getRole() == EntryRole::Autograd || llvm::any_of(getOps<InputOp>(), isGradient);
}

EntryOp EntryOp::find(ModuleOp module, EntryRole role) {
  for (EntryOp entry : module.getOps<EntryOp>())
    if (entry.getRole() == role)
      return entry;
  return nullptr;
}

LogicalResult EntryOp::verify() {
  auto module = (*this)->getParentOfType<ModuleOp>();
  if (!module || getRole() == EntryRole::None)
    return success();
  if (EntryOp first = find(module, getRole()); first && first != *this)
    return emitOpError() << "repeats the role '" << stringifyEntryRole(getRole()) << "' of @"
                         << first.getSymName();
  return success();
}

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
