// Verifiers and gradient rules of the SPMD ops, and the functions that several partition rules use.
#include "dialects/graph/Backward.h"

using namespace mlir;

namespace kiln::graph {

static RankedTensorType withExtent(RankedTensorType type, int64_t dimension, int64_t extent) {
  SmallVector<int64_t> shape(type.getShape());
  shape[dimension] = extent;
  return RankedTensorType::get(shape, type.getElementType(), type.getEncoding());
}

RankedTensorType getShardType(Type whole, int64_t dimension, int64_t ranks) {
  auto type = cast<RankedTensorType>(whole);
  return withExtent(type, dimension, llvm::divideCeilSigned(type.getDimSize(dimension), ranks));
}

SmallVector<Factor> getElementwiseFactors(Operation *op, size_t operands) {
  auto type = cast<RankedTensorType>(op->getResult(0).getType());
  if (type.getRank() < 2)
    return {};
  return {{SmallVector<int, 4>(operands, 1), 1, type.getDimSize(1)}};
}

Value getShardRngKeys(Partition &b, Value rngKeys, Value key, int64_t elementsPerShard) {
  return AdvanceRngOp::create(b, rngKeys, key, b.getRank(), elementsPerShard);
}

static LogicalResult verifyShard(Operation *op, RankedTensorType whole, RankedTensorType shard,
                                 int64_t dimension) {
  if (dimension < 0 || dimension >= whole.getRank() || whole.isDynamicDim(dimension))
    return op->emitOpError() << "wants a static dimension of " << whole << " but got " << dimension;
  if (shard.getRank() != whole.getRank() ||
      withExtent(shard, dimension, whole.getDimSize(dimension)) != whole)
    return op->emitOpError() << "wants a shard of " << whole << " but got " << shard;
  return success();
}

LogicalResult AllSliceOp::verify() {
  return verifyShard(*this, getInput().getType(), getType(), getDimension());
}

void AllSliceOp::differentiate(Backward &b) {
  Axis axis = getRank().getDefiningOp<RankOp>().getAxis();
  b.add(getInput(),
        AllGatherOp::create(b, getInput().getType(), b.getGradient(), axis, getDimension()));
}

void OnceOp::differentiate(Backward &b) { b.add(getInput(), b.getGradient()); }

void FanOutOp::differentiate(Backward &b) {
  b.add(getInput(), AllReduceOp::sum(b, b.getGradient()));
}

Value AllReduceOp::sum(ImplicitLocOpBuilder &b, Value term) {
  return create(b, term.getType(), term, Axis::Tensor, /*skip_if_empty=*/nullptr).getResult(0);
}

LogicalResult AllReduceOp::verify() {
  if (getInputs().empty() || !llvm::equal(getInputs().getTypes(), getSums().getTypes()))
    return emitOpError("wants a sum of each input's type");
  return success();
}

void AllReduceOp::differentiate(Backward &b) {
  assert(getInputs().size() == 1 && "only gradients are summed in buckets");
  b.add(getInputs()[0], b.getGradient());
}

LogicalResult AllGatherOp::verify() {
  return verifyShard(*this, getType(), getInput().getType(), getDimension());
}

void AllGatherOp::differentiate(Backward &b) {
  b.add(getInput(), AllSliceOp::create(b, getInput().getType(), b.getGradient(),
                                       RankOp::create(b, getAxis()), getDimension()));
}

LogicalResult ReduceScatterOp::verify() {
  return verifyShard(*this, getInput().getType(), getType(), getDimension());
}

MutableArrayRef<OpOperand> GatherShardOp::getNarrowableOperands() { return getTableMutable(); }

void GatherShardOp::differentiate(Backward &b) {
  Value indices = ShardIndicesOp::create(b, getIndices(), getRank(),
                                         getTable().getType().getDimSize(0), getPaddingRowAttr());
  b.addRows(getTable(), indices, b.getGradient(), b.getI64IntegerAttr(-1));
}

void MergeClassesOp::differentiate(Backward &b) {
  assert(!getGreatest() && "no loss depends on the best class");
  b.add(getLogits(), MergeClassesGradOp::create(b, b.getGradient(), getResult(), getLogits(),
                                                getLabels(), getRank(), getClasses()));
}

} // namespace kiln::graph
