// Halves the traffic of tensor parallelism, by exchanging in 16 bits the activations and gradients
// that one GPU would store in 16 bits. `fold-epilogues` then folds the rounding into the matmul.
#include "dialects/graph/Annotations.h"
#include "dialects/kernel/GenericAnalysis.h"
#include "passes/Passes.h"
#include "passes/gpu/Narrowing.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace kiln {

#define GEN_PASS_DEF_NARROWCOLLECTIVES
#include "passes/Passes.h.inc"

namespace {

/// The 16-bit type in which a matmul stores this value, or all of its terms. Otherwise null.
Type findProductType(Value value) {
  if (auto matmul = value.getDefiningOp<kernel::MatmulOp>()) {
    Type element = getElementTypeOrSelf(matmul.getLhs());
    return !element.isF32() && graph::getDecisions(matmul).getFuseEpilogue() ? element : nullptr;
  }
  auto sum = value.getDefiningOp<linalg::GenericOp>();
  if (!sum || !(kernel::addsBias(sum) || kernel::addsTensors(sum)))
    return nullptr;
  Type element = findProductType(sum.getInputs()[0]);
  return kernel::addsBias(sum) || element == findProductType(sum.getInputs()[1]) ? element
                                                                                 : nullptr;
}

/// The type to which the value's only user rounds it, or null.
Type findRoundedType(Value value) {
  auto user = value.hasOneUse() ? dyn_cast<linalg::GenericOp>(*value.user_begin()) : nullptr;
  Type element = user ? getElementTypeOrSelf(user.getType(0)) : nullptr;
  return user && kernel::roundsTo(user, element) ? element : nullptr;
}

void narrowCollective(graph::Collective op) {
  Value input = op->getOperand(0), result = op->getResult(0);
  if (op->getNumResults() != 1 || !canNarrow(result))
    return;
  Type element = findProductType(input);
  if (!element && isa<graph::AllGatherOp>(op))
    element = findRoundedType(result);
  if (!element)
    return;
  op->setOperand(0, createRounding({op.getLoc(), op}, input, element));
  result.setType(cast<RankedTensorType>(result.getType()).clone(element));
  redirectToNarrowed(collectUses(result), result);
}

struct NarrowCollectives : impl::NarrowCollectivesBase<NarrowCollectives> {
  void runOnOperation() override {
    for (auto entry : getOperation().getOps<graph::EntryOp>())
      for (graph::Collective op : llvm::to_vector(entry.getOps<graph::Collective>()))
        narrowCollective(op);
  }
};

} // namespace
} // namespace kiln
