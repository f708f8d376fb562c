// Pads the weight and the bias of a linear op whose rows of outputs would be unaligned. It runs
// before differentiation, so both matmuls of the backward pass are aligned too. The parameters and
// their gradients keep their shapes.
#include "dialects/graph/Annotations.h"
#include "dialects/graph/Primitives.h"
#include "passes/Passes.h"

using namespace mlir;

namespace kiln {

#define GEN_PASS_DEF_PADLINEARS
#include "passes/Passes.h.inc"

namespace {

/// The 16-bit elements in a 16-byte access, and in a 128-byte cache line.
constexpr int64_t accessColumns = 8, lineColumns = 64;
/// A narrower matmul would not repay the launches that pad its weight.
constexpr int64_t minPaddedColumns = 1024;
/// The logit of an added class. Its probability is zero, and it is finite even in fp16.
constexpr float paddingLogit = -65504;

/// Copying such a result out of the GPU takes far longer than computing it, so a padded copy would
/// only cost memory. PyTorch reads the outputs of `autograd` on the GPU.
bool goesOnlyToHost(graph::LinearOp op) {
  return op->getParentOfType<graph::EntryOp>().getRole() != graph::EntryRole::Autograd &&
         llvm::all_of(op->getUsers(), llvm::IsaPred<graph::OutputOp>);
}

/// The windows of a loss share one padded copy.
Value getPadded(Operation *user, Value parameter, int64_t rows, float fill) {
  for (Operation *other : parameter.getUsers())
    if (auto padded = dyn_cast<graph::ResizeOp>(other))
      return padded;
  SmallVector<int64_t> shape = graph::getBoundShape(parameter.getType());
  shape[0] = rows;
  ImplicitLocOpBuilder b(user->getLoc(), user);
  auto padded = graph::ResizeOp::create(b, RankedTensorType::get(shape, b.getF32Type()), parameter,
                                        b.getF32FloatAttr(fill));
  graph::setDecisions(padded, graph::getDecisions(user));
  return padded;
}

void padLinear(graph::LinearOp op) {
  int64_t columns = graph::getColumns(op), padded = llvm::alignTo(columns, lineColumns);
  if (columns < minPaddedColumns || columns % accessColumns == 0 || goesOnlyToHost(op))
    return;
  op.getWeightMutable().set(getPadded(op, op.getWeight(), padded, 0));
  op.getBiasMutable().set(getPadded(op, op.getBias(), padded, paddingLogit));
  op.getResult().setType(graph::withColumns(op.getType(), padded));

  if (!llvm::all_of(op->getUsers(), llvm::IsaPred<graph::CrossEntropyOp>)) {
    ImplicitLocOpBuilder b(op.getLoc(), op->getNextNode());
    Operation *slice = graph::slice(b, op, 0, columns).getDefiningOp();
    op.getResult().replaceAllUsesExcept(slice->getResult(0), slice);
    graph::setDecisions(slice, graph::getDecisions(op));
    graph::setLabel(slice, graph::getLabel(op));
  }
  // Label smoothing must give the added classes no share.
  for (Operation *user : op->getUsers())
    if (auto loss = dyn_cast<graph::CrossEntropyOp>(user); loss && loss.getClassWeights())
      loss.getClassWeightsMutable().assign(getPadded(loss, loss.getClassWeights(), padded, 0));
  graph::setLabel(op, nullptr);
}

struct PadLinears : impl::PadLinearsBase<PadLinears> {
  void runOnOperation() override { getOperation().walk(padLinear); }
};

} // namespace
} // namespace kiln
