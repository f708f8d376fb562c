// Verifiers, gradient rules and sharding rules of the attention ops.
#include "dialects/graph/Backward.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace kiln::graph {

/// Verifies tensors whose rows hold `parts` vectors for each head.
static LogicalResult verifyHeadRows(Operation *op, ValueRange values, HeadsAttr heads,
                                    int64_t parts = 1) {
  RowsAttr rows = getRows(op->getOperand(0).getType());
  return success(llvm::all_of(values, [&](Value value) {
    return succeeded(verifyRows(op, "heads", value, rows, parts * heads.getWidth()));
  }));
}

static LogicalResult verifyScores(Operation *op, Value scores, HeadsAttr heads) {
  return verifyRows(op, "scores", scores, getRows(op->getOperand(0).getType()),
                    {heads.getCount(), heads.getLength()});
}

static LogicalResult verifyProjections(Operation *op, ValueRange projections, HeadsAttr heads) {
  if (projections.size() != 1 && projections.size() != 3)
    return op->emitOpError() << "wants 1 or 3 projections but got " << projections.size();
  return verifyHeadRows(op, projections, heads, 3 / projections.size());
}

/// The cost of one of attention's matmuls, if every row attends to the greatest number of keys.
static double getMatmulFlops(Operation *op, HeadsAttr heads) {
  int64_t rows = getRows(op->getOperand(0).getType()).getBound();
  return 2.0 * rows * heads.getLength() * heads.getWidth();
}

/// Attention is sharded by whole heads, which are along dimension 1 of every float tensor.
static SmallVector<Factor> getHeadFactors(Operation *op, HeadsAttr heads) {
  auto getDimension = [](Type type) {
    return getElementTypeOrSelf(type).isF32() ? 1 : Factor::whole;
  };
  return {
      {llvm::map_to_vector<4>(op->getOperandTypes(), getDimension), 1, heads.getCount(), "heads"}};
}

template <typename Op>
static Op cloneWithLocalHeads(Partition &b) {
  auto local = cast<Op>(b.cloneLocally());
  HeadsAttr all = local.getHeads();
  local.setHeadsAttr(HeadsAttr::get(b.getContext(), all.getCount() / b.getRanks(), all.getSize(),
                                    all.getLength(), all.getCausal(), all.getWindow()));
  return local;
}

LogicalResult ScoresOp::verify() {
  return success(succeeded(verifyHeadRows(*this, {getQuery(), getKey()}, getHeads())) &&
                 succeeded(verifyScores(*this, getResult(), getHeads())));
}

MutableArrayRef<OpOperand> ScoresOp::getNarrowableOperands() {
  return (*this)->getOpOperands().take_front(2);
}

double ScoresOp::getFlops() { return getMatmulFlops(*this, getHeads()); }

void ScoresOp::differentiate(Backward &b) {
  auto createPv = [&](Value rows, bool transposed) {
    return PvOp::create(b, rows.getType(), b.getGradient(), rows, getSpans(), getHeads(),
                        getScale(), transposed);
  };
  b.add(getQuery(), createPv(getKey(), /*transposed=*/false));
  b.add(getKey(), createPv(getQuery(), /*transposed=*/true));
}

SmallVector<Factor> ScoresOp::getFactors() { return getHeadFactors(*this, getHeads()); }

SmallVector<Value> ScoresOp::partition(Partition &b) { return {cloneWithLocalHeads<ScoresOp>(b)}; }

SmallVector<Factor> SoftmaxOp::getFactors() {
  return getType().getRank() == 3 ? getElementwiseFactors(*this, 1) : SmallVector<Factor>();
}

void SoftmaxOp::differentiate(Backward &b) {
  b.add(getInput(), SoftmaxGradOp::create(b, b.getGradient(), getResult()));
}

LogicalResult PvOp::verify() {
  return success(succeeded(verifyScores(*this, getWeights(), getHeads())) &&
                 succeeded(verifyHeadRows(*this, {getValue(), getResult()}, getHeads())));
}

MutableArrayRef<OpOperand> PvOp::getNarrowableOperands() { return getValueMutable(); }

double PvOp::getFlops() { return getMatmulFlops(*this, getHeads()); }

/// A padding row may have no key in its window, and then has equal weights for all keys. Its
/// gradient is zero, and must be so for the masked keys too.
void PvOp::differentiate(Backward &b) {
  assert(!getTransposed() && "only gradients are transposed");
  b.add(getValue(), PvOp::create(b, getValue().getType(), getWeights(), b.getGradient(), getSpans(),
                                 getHeads(), getScale(), /*transposed=*/true));
  b.add(getWeights(),
        ScoresOp::create(b, getWeights().getType(), b.getGradient(), getValue(), getSpans(),
                         /*mask=*/nullptr, getHeads(), getScale(), /*zero_masked=*/true));
}

SmallVector<Factor> PvOp::getFactors() { return getHeadFactors(*this, getHeads()); }

SmallVector<Value> PvOp::partition(Partition &b) { return {cloneWithLocalHeads<PvOp>(b)}; }

static LogicalResult verifyLogSumExp(Operation *op, Value logSumExp, HeadsAttr heads) {
  RowsAttr rows = getRows(op->getOperand(0).getType());
  return logSumExp ? verifyRows(op, "a log-sum-exp", logSumExp, rows, heads.getCount()) : success();
}

LogicalResult AttentionOp::verify() {
  return success(succeeded(verifyLogSumExp(*this, getLogSumExp(), getHeads())) &&
                 succeeded(verifyProjections(*this, getProjections(), getHeads())) &&
                 succeeded(verifyHeadRows(*this, getResult(), getHeads())) &&
                 (!getBias() || succeeded(verifyScores(*this, getBias(), getHeads()))));
}

MutableArrayRef<OpOperand> AttentionOp::getNarrowableOperands() { return getProjectionsMutable(); }

double AttentionOp::getFlops() { return 2 * getMatmulFlops(*this, getHeads()); }

void AttentionOp::differentiate(Backward &b) {
  assert(!getBias() && "a biased attention stays unfused where it is trained");
  auto op = AttentionGradOp::create(b, getProjections().getTypes(), b.getGradient(),
                                    getProjections(), getSpans(), getMask(), getRngKeys(), getKey(),
                                    getHeads(), getScaleAttr(), getRateAttr(), /*output=*/nullptr,
                                    /*log_sum_exp=*/nullptr);
  for (auto [projection, gradient] : llvm::zip_equal(getProjections(), op.getGradients()))
    b.add(projection, gradient);
}

/// `fuse-qkv` stacks the projections only after sharding, so the stacked form needs no factors.
SmallVector<Factor> AttentionOp::getFactors() {
  return getProjections().size() == 3 ? getHeadFactors(*this, getHeads()) : SmallVector<Factor>();
}

SmallVector<Value> AttentionOp::partition(Partition &b) {
  int64_t weights = getHeads().getCount() / b.getRanks() * getHeads().getLength();
  Value rngKeys = getRngKeys() ? getShardRngKeys(b, getRngKeys(), getKey(), weights) : nullptr;
  auto local = cloneWithLocalHeads<AttentionOp>(b);
  if (rngKeys)
    local.getRngKeysMutable().assign(rngKeys);
  return {local.getResult()};
}

LogicalResult AttentionGradOp::verify() {
  return success(succeeded(verifyProjections(*this, getProjections(), getHeads())) &&
                 succeeded(verifyProjections(*this, getGradients(), getHeads())) &&
                 succeeded(verifyHeadRows(*this, getGradient(), getHeads())) &&
                 succeeded(verifyLogSumExp(*this, getLogSumExp(), getHeads())) &&
                 (!getOutput() || succeeded(verifyHeadRows(*this, getOutput(), getHeads()))));
}

MutableArrayRef<OpOperand> AttentionGradOp::getNarrowableOperands() {
  return getProjectionsMutable();
}

double AttentionGradOp::getFlops() { return 5 * getMatmulFlops(*this, getHeads()); }

LogicalResult BucketBiasOp::verify() {
  RankedTensorType buckets = getBuckets().getType();
  return verifyRows(*this, "a result", getResult(), getRows(buckets),
                    {getTable().getType().getDimSize(1), buckets.getDimSize(1)});
}

void BucketBiasOp::differentiate(Backward &b) {
  b.add(getTable(),
        BucketBiasGradOp::create(b, getTable().getType(), b.getGradient(), getBuckets()));
}

} // namespace kiln::graph
