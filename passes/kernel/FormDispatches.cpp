// Groups ops into dispatches, each of which becomes one launch. A group's first op is its root, and
// groups run in the order of their roots. An op may join only the last group that it depends on,
// which guarantees that its other inputs are ready before that group starts.
#include "dialects/graph/Annotations.h"
#include "dialects/kernel/GenericAnalysis.h"
#include "passes/DeadOps.h"
#include "passes/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;

namespace kiln {

#define GEN_PASS_DEF_FORMDISPATCHES
#include "passes/Passes.h.inc"

namespace {

using Group = SetVector<Operation *>;

/// Whether the op only names a value, and so needs no launch.
bool isSource(Operation *op) {
  return isa<graph::InputOp, graph::ReadOp, graph::RankOp, kernel::InitOp, arith::ConstantOp>(op);
}

void moveSourcesFirst(Block &body) {
  auto work = llvm::find_if_not(body, [](Operation &op) { return isSource(&op); });
  for (Operation &op : llvm::make_early_inc_range(llvm::make_range(work, body.end())))
    if (isSource(&op))
      op.moveBefore(&*work);
}

SetVector<Value> getCaptured(Operation *op) {
  SetVector<Value> captured;
  getUsedValuesDefinedAbove(op->getRegions(), captured);
  return captured;
}

SetVector<Value> getInputs(Operation *op) {
  SetVector<Value> inputs(llvm::from_range, op->getOperands());
  inputs.set_union(getCaptured(op));
  return inputs;
}

/// Whether the op reads what the group computes only at its own row and column.
bool readsInPlace(linalg::GenericOp op, const Group &group) {
  auto isInside = [&](Value value) { return group.contains(value.getDefiningOp()); };
  return llvm::none_of(getCaptured(op), isInside) &&
         llvm::all_of(op->getOpOperands(), [&](OpOperand &operand) {
           AffineMap map = op.getMatchingIndexingMap(&operand);
           AffineMap leading = AffineMap::getMultiDimIdentityMap(map.getNumDims(), op.getContext())
                                   .getSliceMap(0, map.getNumResults());
           return !isInside(operand.get()) || map == leading;
         });
}

/// Whether the op can run on each tile of the root's result as soon as that tile is complete.
bool isEpilogueOf(linalg::GenericOp op, Operation *root) {
  RankedTensorType loops = kernel::getLoopType(op);
  auto result = cast<RankedTensorType>(root->getResult(0).getType());
  return kernel::getIterationKind(op) == kernel::IterationKind::Elementwise &&
         loops.getShape() == result.getShape() && loops.getEncoding() == result.getEncoding();
}

/// Whether the op works on the root's rows: on whole rows, or on one value for each.
bool sharesRows(linalg::GenericOp op, linalg::GenericOp root) {
  RankedTensorType loops = kernel::getLoopType(op);
  RankedTensorType rootLoops = kernel::getLoopType(root);
  int64_t rowRank = kernel::getRowRank(root);
  bool isPerRow = loops.getRank() == rowRank &&
                  kernel::getIterationKind(op) == kernel::IterationKind::Elementwise;
  // A launch without rows runs as a single task, so only scalar ops may join it.
  if (rowRank == 0)
    return isPerRow;
  return (isPerRow || kernel::getRowRank(op) == rowRank) &&
         loops.getShape().take_front(rowRank) == rootLoops.getShape().take_front(rowRank) &&
         loops.getEncoding() == rootLoops.getEncoding();
}

/// Whether both ops reduce the rows of the same tensor.
bool reduceOneTensor(Operation *op, linalg::GenericOp other) {
  auto reducesRows = [](linalg::GenericOp generic) {
    return generic && kernel::getIterationKind(generic) == kernel::IterationKind::RowReduction;
  };
  return reducesRows(dyn_cast<linalg::GenericOp>(op)) && reducesRows(other) &&
         op->getOperand(0) == other->getOperand(0);
}

/// The group's first column reduction, or null.
linalg::GenericOp findColumnSum(const Group &group) {
  for (Operation *op : group)
    if (auto generic = dyn_cast<linalg::GenericOp>(op); generic && kernel::isColumnSum(generic))
      return generic;
  return nullptr;
}

/// Whether a launch of the root's rows can sum their columns as it goes.
bool canSumColumns(linalg::GenericOp op, linalg::GenericOp root, linalg::GenericOp earlierSum) {
  RankedTensorType loops = kernel::getLoopType(op);
  graph::RowsAttr rows = graph::getRows(loops);
  return rows && rows == graph::getRows(kernel::getLoopType(root)) &&
         kernel::getRowRank(root) == 1 && loops.getDimSize(1) <= kernel::maxFusedSumColumns &&
         (!earlierSum || earlierSum.getType(0) == op.getType(0));
}

/// The op that gathers a matmul's left operand and has no other user, such as a convolution's
/// im2col. The matmul copies that operand in any case, so it can gather while it copies.
Operation *findPrologue(Operation *op) {
  auto matmul = dyn_cast<kernel::MatmulOp>(op);
  // A view has no buffer, so it always joins its matmul.
  if (auto view = matmul ? matmul.getLhs().getDefiningOp<kernel::UnfoldOp>() : nullptr)
    return view;
  if (!matmul || matmul.getTransposeLhs() || !graph::getDecisions(op).getFuseEpilogue())
    return nullptr;
  auto gather = matmul.getLhs().getDefiningOp<linalg::GenericOp>();
  return gather && gather->hasOneUse() && gather.getInputs().empty() ? gather : nullptr;
}

/// The group's ops in their order, with its root's prologue.
Group withPrologue(const Group &group) {
  Group whole;
  if (Operation *prologue = findPrologue(group[0]))
    whole.insert(prologue);
  whole.set_union(group);
  return whole;
}

void createDispatch(const Group &group, Operation *position) {
  SetVector<Value> inputs;
  SmallVector<Value> outputs;
  SmallVector<Location> locations;
  auto isInside = [&](Operation *op) {
    return group.contains(group[0]->getBlock()->findAncestorOpInBlock(*op));
  };
  for (Operation *op : group) {
    for (Value input : getInputs(op))
      if (!isInside(input.getDefiningOp()) && !input.getDefiningOp<kernel::InitOp>())
        inputs.insert(input);
    // Attention's backward always writes all three gradients, even if a frozen layer leaves one
    // unused.
    for (Value result : op->getResults())
      if (!llvm::all_of(result.getUsers(), isInside) ||
          (result.use_empty() && isa<graph::AttentionGradOp>(op)))
        outputs.push_back(result);
    locations.push_back(op->getLoc());
  }

  OpBuilder builder(position);
  auto dispatch = kernel::DispatchOp::create(builder, builder.getFusedLoc(locations),
                                             ValueRange(outputs).getTypes(), inputs.getArrayRef());
  Block *body = builder.createBlock(&dispatch.getRegion());
  IRMapping mapping;
  for (Value input : inputs)
    mapping.map(input, body->addArgument(input.getType(), input.getLoc()));
  for (Operation *op : group) {
    for (Value operand : op->getOperands())
      if (auto init = operand.getDefiningOp<kernel::InitOp>())
        builder.clone(*init, mapping);
    builder.clone(*op, mapping);
  }
  kernel::YieldOp::create(builder, dispatch.getLoc(),
                          llvm::map_to_vector(outputs, [&](Value v) { return mapping.lookup(v); }));
  for (auto [output, result] : llvm::zip_equal(outputs, dispatch.getResults()))
    output.replaceUsesWithIf(result, [&](OpOperand &use) { return !isInside(use.getOwner()); });
}

class FormDispatches : public impl::FormDispatchesBase<FormDispatches> {
public:
  using Base::Base;

private:
  void runOnOperation() override {
    eraseDeadOps(getOperation());
    auto verify = [](linalg::GenericOp op) -> WalkResult { return kernel::verifySupported(op); };
    if (getOperation().walk(verify).wasInterrupted())
      return signalPassFailure();
    for (auto entry : getOperation().getOps<graph::EntryOp>()) {
      moveSourcesFirst(*entry.getBody());
      for (const Group &group : findGroups(*entry.getBody())) {
        if (isa<graph::Collective>(group[0]))
          continue;
        Group whole = foldedOnly ? group : withPrologue(group);
        createDispatch(whole, group[0]);
        for (Operation *op : llvm::reverse(whole))
          op->erase();
      }
    }
    eraseDeadOps(getOperation());
  }

  std::vector<Group> findGroups(Block &body) const {
    std::vector<Group> groups;
    DenseMap<Operation *, size_t> groupOf;
    // The caller computes the outputs' gradients between the two halves, so no launch may have ops
    // of both.
    bool hasHalves = cast<graph::EntryOp>(body.getParentOp()).hasHalves();
    size_t firstOpen = 0;
    for (Operation &op : body) {
      if (hasHalves && isa<graph::OutputOp>(op))
        firstOpen = groups.size();
      if (isSource(&op) || isa<graph::OutputOp, graph::WriteOp>(op))
        continue;
      if (!foldedOnly && op.hasOneUse() && findPrologue(*op.user_begin()) == &op)
        continue;
      std::optional<size_t> latest;
      for (Value input : getInputs(&op))
        if (auto found = groupOf.find(input.getDefiningOp()); found != groupOf.end())
          latest = std::max(latest.value_or(0), found->second);

      if (!latest || *latest < firstOpen || !canJoin(&op, groups[*latest])) {
        if (groups.size() == firstOpen || !isSibling(&op, groups.back()))
          groups.emplace_back();
        latest = groups.size() - 1;
      }
      groups[*latest].insert(&op);
      groupOf[&op] = *latest;
    }
    return groups;
  }

  bool canJoin(Operation *op, const Group &group) const {
    auto generic = dyn_cast<linalg::GenericOp>(op);
    if (!generic || !readsInPlace(generic, group))
      return false;
    if (foldedOnly && !isa<linalg::GenericOp>(group[0]))
      return op->hasAttr(kernel::foldedMark) && group.contains(op->getOperand(0).getDefiningOp());
    if (isa<kernel::MatmulOp>(group[0]))
      return graph::getDecisions(group[0]).getFuseEpilogue() && isEpilogueOf(generic, group[0]);
    auto root = dyn_cast<linalg::GenericOp>(group[0]);
    if (!root || !fuseRows)
      return false;
    linalg::GenericOp sum = findColumnSum(group);
    if (sum && isEpilogueOf(generic, sum))
      return true;
    if (sum == root)
      return false;
    return kernel::isColumnSum(generic) ? fuseColumnSums && canSumColumns(generic, root, sum)
                                        : sharesRows(generic, root);
  }

  /// Adjacent ops on the same row space are fused even if they are independent, as an embedding's
  /// lookups are. So are two reductions of one weight's rows. Their common consumer can then join
  /// the same launch.
  bool isSibling(Operation *op, const Group &group) const {
    auto root = dyn_cast<linalg::GenericOp>(group[0]);
    return root && (graph::getRows(root->getResult(0).getType()) || reduceOneTensor(op, root)) &&
           canJoin(op, group);
  }
};

} // namespace
} // namespace kiln
