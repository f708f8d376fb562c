// Verifiers, gradient rules and sharding rules of the attention ops.
#include "dialects/graph/Backward.h"
#include "dialects/graph/Primitives.h"
#include "dialects/graph/ScalarBody.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace kiln::graph {

static RowsAttr getQueryRows(Operation *op) { return getRows(op->getOperand(0).getType()); }

static LogicalResult verifyHeadRows(Operation *op, Value value, int64_t width) {
  return verifyRows(op, "heads", value, getQueryRows(op), width);
}

static LogicalResult verifyScores(Operation *op, Value scores, HeadsAttr heads) {
  return verifyRows(op, "scores", scores, getQueryRows(op), {heads.getCount(), heads.getLength()});
}

/// Verifies the keys or the values of an unfused attention.
static LogicalResult verifyKeys(Operation *op, Value keys, Value spans, HeadsAttr heads) {
  if (heads.getGroup() != 1)
    return op->emitOpError("wants a head of keys for each head of queries");
  if (spans)
    return verifyHeadRows(op, keys, heads.getWidth());
  RowsAttr rows = getRows(keys.getType());
  if (!rows.getFixed() || rows.getBound() != heads.getLength() || heads.getCausal() ||
      heads.getWindow())
    return op->emitOpError() << "has no spans, so it wants a fixed row space of "
                             << heads.getLength() << " keys that all rows see";
  return verifyRows(op, "heads", keys, rows, heads.getWidth());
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
  int64_t count = all.getCount() / b.getRanks();
  local.setHeadsAttr(all.withCount(count, std::min(all.getGroup(), count)));
  return local;
}

LogicalResult ScoresOp::verify() {
  if (getSpans() ? getColumnSpans() != nullptr : getMask() != nullptr)
    return emitOpError("wants a mask only with spans, and columns only without");
  return success(succeeded(verifyHeadRows(*this, getQuery(), getHeads().getWidth())) &&
                 succeeded(verifyKeys(*this, getKey(), getSpans(), getHeads())) &&
                 succeeded(verifyScores(*this, getResult(), getHeads())));
}

MutableArrayRef<OpOperand> ScoresOp::getNarrowableOperands() {
  return (*this)->getOpOperands().take_front(2);
}

double ScoresOp::getFlops() { return getMatmulFlops(*this, getHeads()); }

void ScoresOp::differentiate(Backward &b) {
  b.add(getQuery(), PvOp::create(b, getQuery().getType(), b.getGradient(), getKey(), getSpans(),
                                 getColumnSpans(), getHeads(), getScale(), /*transposed=*/false));
  b.add(getKey(), PvOp::create(b, getKey().getType(), b.getGradient(), getQuery(), getSpans(),
                               getColumnSpans(), getHeads(), getScale(), /*transposed=*/true));
}

SmallVector<Factor> ScoresOp::getFactors() { return getHeadFactors(*this, getHeads()); }

SmallVector<Value> ScoresOp::partition(Partition &b) { return {cloneWithLocalHeads<ScoresOp>(b)}; }

LogicalResult PvOp::verify() {
  Value ofQueries = getResult(), ofKeys = getValue();
  if (getTransposed())
    std::swap(ofQueries, ofKeys);
  return success(succeeded(verifyScores(*this, getWeights(), getHeads())) &&
                 succeeded(verifyHeadRows(*this, ofQueries, getHeads().getWidth())) &&
                 succeeded(verifyKeys(*this, ofKeys, getSpans(), getHeads())));
}

MutableArrayRef<OpOperand> PvOp::getNarrowableOperands() { return getValueMutable(); }

double PvOp::getFlops() { return getMatmulFlops(*this, getHeads()); }

/// A padding row may have no key in its window, and then has equal weights for all keys. Its
/// gradient is zero, and must be so for the masked keys too.
void PvOp::differentiate(Backward &b) {
  assert(!getTransposed() && "only gradients are transposed");
  b.add(getValue(), PvOp::create(b, getValue().getType(), getWeights(), b.getGradient(), getSpans(),
                                 getColumnSpans(), getHeads(), getScale(), /*transposed=*/true));
  b.add(getWeights(),
        ScoresOp::create(b, getWeights().getType(), b.getGradient(), getValue(), getSpans(),
                         /*mask=*/nullptr, getColumnSpans(), getHeads(), getScale(),
                         /*zero_masked=*/true));
}

SmallVector<Factor> PvOp::getFactors() { return getHeadFactors(*this, getHeads()); }

SmallVector<Value> PvOp::partition(Partition &b) { return {cloneWithLocalHeads<PvOp>(b)}; }

LogicalResult RepeatHeadsOp::verify() {
  int64_t width = getColumns(getInput());
  if (getSize() == 0 || width % getSize() != 0)
    return emitOpError() << "cannot cut " << width << " columns into heads of " << getSize();
  return verifyHeadRows(*this, getResult(), getGroup() * width);
}

SmallVector<Value> RepeatHeadsOp::decompose(ImplicitLocOpBuilder &b) {
  int64_t size = getSize(), count = getColumns(getInput()) / size;
  Type type = getRowsType(getRows(getType()), {count, size, getGroup()}, b.getF32Type());
  Value copies = map(b, type, reshape(b, getInput(), {count, size}), itself);
  return {reshape(b, transpose(b, copies), getColumns(getResult()))};
}

/// Sums each `group` consecutive heads.
static Value sumGroups(ImplicitLocOpBuilder &b, Value heads, int64_t size, int64_t group) {
  if (group == 1)
    return heads;
  int64_t width = getColumns(heads) / group;
  Value groups = reshape(b, heads, {width / size, group * size});
  auto members = llvm::map_to_vector(
      llvm::seq(group), [&](int64_t member) { return slice(b, groups, member * size, size); });
  Value sum = map(b, members, [](ArrayRef<Expr> x) { return llvm::sum_of(x.drop_front(), x[0]); });
  return reshape(b, sum, width);
}

/// Unlike the derived gradient, this one reads whole vectors.
void RepeatHeadsOp::differentiate(Backward &b) {
  b.add(getInput(), sumGroups(b, b.getGradient(), getSize(), getGroup()));
}

/// A single head is needed on every rank.
SmallVector<Factor> RepeatHeadsOp::getFactors() {
  int64_t count = getColumns(getInput()) / static_cast<int64_t>(getSize());
  return count == 1 ? SmallVector<Factor>() : SmallVector<Factor>{{{1}, 1, count, "heads"}};
}

static LogicalResult verifyProjections(Operation *op, ValueRange projections, HeadsAttr heads) {
  int64_t width = heads.getWidth(), group = heads.getGroup();
  if (group < 1 || heads.getCount() % group != 0)
    return op->emitOpError() << "cannot put " << heads.getCount() << " heads in groups of "
                             << group;
  if (projections.size() == 1 && group == 1)
    return verifyHeadRows(op, projections[0], 3 * width);
  if (projections.size() != 3)
    return op->emitOpError() << "wants 1 or 3 projections but got " << projections.size();
  return success(succeeded(verifyHeadRows(op, projections[0], width)) &&
                 succeeded(verifyHeadRows(op, projections[1], width / group)) &&
                 succeeded(verifyHeadRows(op, projections[2], width / group)));
}

/// Verifies what an attention and its gradient have in common.
template <typename Op>
static LogicalResult verifyFused(Op op) {
  HeadsAttr heads = op.getHeads();
  RowsAttr rows = getQueryRows(op);
  if (failed(verifyProjections(op, op.getProjections(), heads)) ||
      (op.getLogSumExp() &&
       failed(verifyRows(op, "a log-sum-exp", op.getLogSumExp(), rows, heads.getCount()))))
    return failure();
  for (Value terms : {op.getQueryTerms(), op.getKeyTerms()}) {
    if (terms && !(op.getBuckets() && op.getPositions() && op.modifiesScores()))
      return op.emitOpError("wants positions, buckets and a score_mod with its terms");
    if (terms &&
        failed(verifyRows(op, "terms", terms, rows, {heads.getCount(), getColumns(terms)})))
      return failure();
  }
  if (!op.modifiesScores())
    return success();
  Builder b(op);
  Type f32 = b.getF32Type();
  return verifyBody(op.getScoreMod(), {f32, b.getI32Type(), f32, f32}, f32);
}

static LogicalResult verifyCached(AttentionOp op) {
  HeadsAttr heads = op.getHeads();
  ValueRange projections = op.getProjections();
  if (projections.size() != 3 || op->getNumOperands() != 4 || op.getLogSumExp() ||
      op.modifiesScores() || heads.getGroup() != 1 || heads.getCausal() || heads.getWindow())
    return op.emitOpError("reads a cache, so it wants only a query, keys, values and spans");
  if (projections[1].getType() != projections[2].getType() ||
      getColumns(projections[1]) != heads.getWidth())
    return op.emitOpError() << "wants a cache of " << heads.getWidth() << " columns but got "
                            << projections[1].getType() << " and " << projections[2].getType();
  return success(succeeded(verifyHeadRows(op, projections[0], heads.getWidth())) &&
                 succeeded(verifyRows(op, "spans", op.getSpans(), getQueryRows(op), 2)));
}

LogicalResult AttentionOp::verify() {
  if (getProjections().empty() || !getQueryRows(*this))
    return emitOpError("wants queries with a row space");
  return success(succeeded(verifyHeadRows(*this, getResult(), getHeads().getWidth())) &&
                 succeeded(readsCache() ? verifyCached(*this) : verifyFused(*this)));
}

MutableArrayRef<OpOperand> AttentionOp::getNarrowableOperands() { return getProjectionsMutable(); }

double AttentionOp::getFlops() { return 2 * getMatmulFlops(*this, getHeads()); }

/// Terms that are products with a table are several times as large as the projections, so the
/// backward pass computes them again.
static Value recomputeTerms(ImplicitLocOpBuilder &b, Value terms) {
  return terms && terms.getDefiningOp<ScoresOp>() ? b.clone(*terms.getDefiningOp())->getResult(0)
                                                  : terms;
}

void AttentionOp::differentiate(Backward &b) {
  assert(!readsCache() && "no loss depends on a decoder's step");
  SmallVector<Type> types(getProjections().size(), getProjections()[0].getType());
  auto terms = llvm::filter_to_vector(std::array<Value, 2>{getQueryTerms(), getKeyTerms()},
                                      [](Value given) { return given != nullptr; });
  llvm::append_range(types, ValueRange(terms).getTypes());
  Value queryTerms = recomputeTerms(b, getQueryTerms()),
        keyTerms = recomputeTerms(b, getKeyTerms());
  auto op = AttentionGradOp::create(b, types, b.getGradient(), getProjections(), getSpans(),
                                    getMask(), getRngKeys(), getKey(), getPositions(), getBuckets(),
                                    queryTerms, keyTerms, getHeads(), getScaleAttr(), getRateAttr(),
                                    /*output=*/nullptr, /*log_sum_exp=*/nullptr);
  b.cloneRegionBefore(getScoreMod(), op.getScoreMod(), op.getScoreMod().end());
  for (auto [part, projection, gradient] :
       llvm::enumerate(getProjections(), op.getProjectionGradients()))
    b.add(projection,
          sumGroups(b, gradient, getHeads().getSize(), part == 0 ? 1 : getHeads().getGroup()));
  for (auto [given, gradient] : llvm::zip_equal(terms, op.getGradients().take_back(terms.size())))
    b.add(given, gradient);
}

/// `fuse-qkv` stacks the projections only after sharding, so the stacked form needs no factors. A
/// single head of keys and values stays whole on every rank.
SmallVector<Factor> AttentionOp::getFactors() {
  if (getProjections().size() != 3 || readsCache())
    return {};
  SmallVector<Factor> factors = getHeadFactors(*this, getHeads());
  Factor &heads = factors[0];
  if (int64_t group = getHeads().getGroup(); group > 1 && group == heads.count)
    heads.operands[1] = heads.operands[2] = Factor::whole;
  else
    heads.count /= group;
  return factors;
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
  HeadsAttr heads = getHeads();
  size_t terms = (getQueryTerms() ? 1 : 0) + (getKeyTerms() ? 1 : 0);
  if (getNumResults() != getProjections().size() + terms)
    return emitOpError("wants a result for each projection and for each of the terms");
  return success(succeeded(verifyFused(*this)) &&
                 succeeded(verifyProjections(*this, getProjectionGradients(),
                                             heads.withCount(heads.getCount(), /*group=*/1))) &&
                 succeeded(verifyHeadRows(*this, getGradient(), heads.getWidth())) &&
                 (!getOutput() || succeeded(verifyHeadRows(*this, getOutput(), heads.getWidth()))));
}

MutableArrayRef<OpOperand> AttentionGradOp::getNarrowableOperands() {
  return getProjectionsMutable();
}

double AttentionGradOp::getFlops() { return 5 * getMatmulFlops(*this, getHeads()); }

} // namespace kiln::graph
