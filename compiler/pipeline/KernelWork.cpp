// Reads the kind of work off a kernel's root, and its look-ups off the uses of its arguments.
#include "compiler/pipeline/KernelWork.h"

#include "dialects/graph/Annotations.h"
#include "dialects/kernel/GenericAnalysis.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace kiln {

static std::string getPrecisionName(Operation *product) {
  if (product->hasAttr(kernel::int16Mark))
    return "int16";
  Type narrowest = getElementTypeOrSelf(product->getOperand(0));
  // An attention with stacked projections has its spans in second place, which are never narrower.
  if (Type other = getElementTypeOrSelf(product->getOperand(1));
      other.getIntOrFloatBitWidth() < narrowest.getIntOrFloatBitWidth())
    narrowest = other;
  StringRef family = narrowest.isBF16() ? "bf" : isa<FloatType>(narrowest) ? "fp" : "int";
  return (family + Twine(narrowest.getIntOrFloatBitWidth())).str();
}

/// The loops in which `use` touches one element of its tensor at a time, or null if it takes all.
static RankedTensorType getLookupLoops(OpOperand &use) {
  if (auto scatter = dyn_cast<graph::ScatterAddOp>(use.getOwner()))
    return use.get() == scatter.getSum() ? scatter.getRows().getType() : nullptr;
  if (auto view = dyn_cast<kernel::UnfoldOp>(use.getOwner()))
    return view.getType();
  auto generic = use.getOwner()->getParentOfType<linalg::GenericOp>();
  return generic && isa<tensor::ExtractOp>(use.getOwner()) ? kernel::getLoopType(generic) : nullptr;
}

static bool isFixed(Type type) { return graph::getRows(type) && graph::getRows(type).getFixed(); }

KernelWork measureKernel(plan::KernelOp kernel) {
  SmallVector<graph::RowsAttr> spaces = plan::getRowSpaces(plan::getSignature(kernel));
  auto getPosition = [&](Type type) -> int32_t {
    const auto *found = llvm::find(spaces, graph::getRows(type));
    return found == spaces.end() ? -1 : found - spaces.begin();
  };
  KernelWork measured;
  pef::WorkT &work = measured.work;
  Block &body = *kernel.getBody();
  Operation *root = kernel::getRoot(body);
  // The members of a batch of dispatches are all roots.
  work.owners =
      isa<kernel::DispatchOp>(root) ? UINT32_MAX : graph::getModulePaths(root->getLoc()).size();
  if (isa<kernel::PackOp>(root))
    work.kind = pef::WorkKind::Pack;
  if (auto product = dyn_cast<graph::Costed>(root)) {
    // With a fixed table of keys, the work for each row is constant, as in a matmul.
    auto heads = root->getAttrOfType<graph::HeadsAttr>("heads");
    if (llvm::any_of(root->getOperandTypes(), isFixed) || isFixed(root->getResult(0).getType()))
      heads = nullptr;
    measured.flops = product.getFlops();
    work.kind = heads ? pef::WorkKind::Attention : pef::WorkKind::Matmul;
    work.precision = getPrecisionName(root);
    work.space = getPosition(root->getOperand(0).getType());
    work.keys = heads ? heads.getLength() : 0;
    work.is_causal = heads && heads.getCausal();
    if (heads && heads.getWindow())
      work.window_keys = *heads.getWindow() * (work.is_causal ? 1 : 2) + 1;
  }

  for (BlockArgument table : body.getArguments()) {
    if (table.use_empty() || !llvm::all_of(table.getUses(), getLookupLoops))
      continue;
    RankedTensorType loops = getLookupLoops(*table.use_begin());
    double bytes = ShapedType::getNumElements(graph::getBoundShape(loops)) *
                   (getElementTypeOrSelf(table).getIntOrFloatBitWidth() / 8.0);
    work.lookups.emplace_back(table.getArgNumber(), getPosition(loops), bytes);
    for (unsigned result = 0; result < body.getTerminator()->getNumOperands(); ++result)
      if (kernel::getOverwrittenArgument(body, result) == table)
        work.lookups.emplace_back(body.getNumArguments() + result, getPosition(loops), bytes);
  }
  return measured;
}

pef::WorkT getLaunchWork(const KernelWork &kernel, plan::LaunchOp launch,
                         ArrayRef<int32_t> spaces) {
  auto translate = [&](int32_t position) { return position < 0 ? -1 : spaces[position]; };
  pef::WorkT work = kernel.work;
  work.space = translate(work.space);
  for (pef::Lookup &lookup : work.lookups)
    lookup = {lookup.argument(), translate(lookup.space()), lookup.bytes()};
  work.is_backward = graph::isBackward(launch.getLoc());
  work.owners = std::min<size_t>(work.owners, graph::getModulePaths(launch.getLoc()).size());
  return work;
}

} // namespace kiln
