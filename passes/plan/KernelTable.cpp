// Two dispatches are equal if they differ only in locations, annotations and which window they use.
#include "passes/plan/KernelTable.h"

using namespace mlir;

namespace kiln {

/// The root's name and the static sizes of its result, as in "matmul_3072".
static std::string getKernelName(kernel::DispatchOp dispatch) {
  Operation *root = kernel::getRoot(*dispatch.getBody());
  std::string name = root->getName().stripDialect().str();
  for (int64_t size : cast<ShapedType>(root->getResult(0).getType()).getShape())
    if (ShapedType::isStatic(size))
      name += "_" + std::to_string(size);
  return name;
}

KernelTable::KernelTable(SymbolTable &symbols) : symbols(symbols) {
  windows.addReplacement(plan::getFirstWindow);
}

plan::KernelOp KernelTable::intern(kernel::DispatchOp dispatch, Operation *position) {
  OpBuilder detached(dispatch.getContext());
  OwningOpRef<plan::KernelOp> outlined =
      plan::KernelOp::create(detached, dispatch.getLoc(), getKernelName(dispatch));
  outlined->getRegion().takeBody(dispatch.getRegion());
  auto affectsCode = [](NamedAttribute attribute) {
    return attribute.getName().strref().starts_with("kernel.");
  };
  for (Operation &op : *outlined->getBody())
    op.setDiscardableAttrs(llvm::filter_to_vector(op.getDiscardableAttrs(), affectsCode));
  windows.recursivelyReplaceElementsIn(*outlined, /*replaceAttrs=*/false, /*replaceLocs=*/false,
                                       /*replaceTypes=*/true);

  auto &candidates = kernels[detached.getTupleType(plan::getSignature(*outlined))];
  for (plan::KernelOp candidate : candidates)
    if (OperationEquivalence::isRegionEquivalentTo(&candidate.getRegion(), &outlined->getRegion(),
                                                   OperationEquivalence::IgnoreLocations))
      return candidate;
  symbols.insert(*outlined, position->getIterator());
  return candidates.emplace_back(outlined.release());
}

} // namespace kiln
