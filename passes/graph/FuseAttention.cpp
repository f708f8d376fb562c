// Rewrites softmax(Q·Kᵀ)·V as one op that never materializes the scores. A formula may
// modify the scores, the probabilities may have a dropout, and keys and values may be repeated.
#include "dialects/graph/Annotations.h"
#include "dialects/graph/ScalarBody.h"
#include "passes/DeadOps.h"
#include "passes/DecisionReport.h"
#include "passes/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace kiln {

#define GEN_PASS_DEF_FUSEATTENTION
#include "passes/Passes.h.inc"

namespace {

using Argument = graph::AttentionOp::ScoreArgument;

/// An elementwise op on the scores, each of whose inputs the fused op can compute for itself.
struct ScoreMod {
  graph::ElementwiseOp op;
  /// What each input stands for.
  SmallVector<Argument> arguments;
  /// The value in the body that a score which is not masked gets.
  Value modified;
  Value positions, buckets, queryTerms, keyTerms;
};

/// The ops of an attention as the front end writes it. `mod.op` and `dropout` may be null.
struct UnfusedAttention {
  graph::ScoresOp scores;
  ScoreMod mod;
  graph::DropoutOp dropout;
  graph::PvOp pv;
};

/// The producer of a value that has no other use.
template <typename Op>
Op getSoleProducer(Value value) {
  return value.hasOneUse() ? value.getDefiningOp<Op>() : nullptr;
}

/// Sets `known`, unless it already has another value.
bool agree(Value &known, Value value) {
  known = known ? known : value;
  return known == value;
}

/// The fused op masks after the formula, so the body must be `score == masked ? score : modified`.
Value matchMaskGuard(Block &body) {
  auto guard = body.getTerminator()->getOperand(0).getDefiningOp<arith::SelectOp>();
  auto test = guard ? guard.getCondition().getDefiningOp<arith::CmpFOp>() : nullptr;
  FloatAttr masked;
  bool matches = test && test.getPredicate() == arith::CmpFPredicate::OEQ &&
                 test.getLhs() == body.getArgument(0) && guard.getTrueValue() == test.getLhs() &&
                 matchPattern(test.getRhs(), m_Constant(&masked)) &&
                 masked.getValue().isExactlyValue(graph::ScoresOp::maskedScore);
  return matches ? guard.getFalseValue() : nullptr;
}

std::optional<ScoreMod> matchScoreMod(graph::ElementwiseOp op, Value spans) {
  if (op.getInputs().empty() || !op.getOps<graph::IndexOp>().empty())
    return std::nullopt;
  ScoreMod mod{op, {Argument::Score}, matchMaskGuard(*op.getBody())};
  for (Value input : op.getInputs().drop_front()) {
    auto relative = input.getDefiningOp<graph::RelativeOp>();
    auto distances =
        (relative ? relative.getDistances() : input).getDefiningOp<graph::DistancesOp>();
    if (!distances || !agree(spans, distances.getSpans()) ||
        !agree(mod.positions, distances.getPositions()))
      return std::nullopt;
    if (!relative) {
      mod.arguments.push_back(Argument::Distance);
      continue;
    }
    if (!agree(mod.buckets, relative.getBuckets()) ||
        !agree(relative.getOfKey() ? mod.keyTerms : mod.queryTerms, relative.getInput()))
      return std::nullopt;
    mod.arguments.push_back(relative.getOfKey() ? Argument::KeyTerm : Argument::QueryTerm);
  }
  return mod.modified ? std::optional(mod) : std::nullopt;
}

std::optional<UnfusedAttention> matchAttention(graph::PvOp pv) {
  auto dropout = getSoleProducer<graph::DropoutOp>(pv.getWeights());
  auto softmax = getSoleProducer<graph::SoftmaxOp>(dropout ? dropout.getInput() : pv.getWeights());
  if (!softmax || !pv.getSpans() || pv.getTransposed() || !pv.getScale().isExactlyValue(1))
    return std::nullopt;
  auto formula = getSoleProducer<graph::ElementwiseOp>(softmax.getInput());
  std::optional<ScoreMod> mod = formula ? matchScoreMod(formula, pv.getSpans()) : ScoreMod();
  if (!mod)
    return std::nullopt;
  auto scores =
      getSoleProducer<graph::ScoresOp>(formula ? formula.getInputs()[0] : softmax.getInput());
  if (!scores || scores.getZeroMasked() || scores.getSpans() != pv.getSpans() ||
      scores.getHeads() != pv.getHeads() || graph::getDecisions(scores) != graph::getDecisions(pv))
    return std::nullopt;
  return UnfusedAttention{scores, *mod, dropout, pv};
}

/// Makes the op read keys and values that are both repeated from where they are stored once.
void shareHeads(graph::AttentionOp op) {
  graph::HeadsAttr heads = op.getHeads();
  auto keys = op.getProjections()[1].getDefiningOp<graph::RepeatHeadsOp>();
  auto values = op.getProjections()[2].getDefiningOp<graph::RepeatHeadsOp>();
  if (!keys || !values || keys.getGroup() != values.getGroup() ||
      keys.getSize() != values.getSize() || std::cmp_not_equal(keys.getSize(), heads.getSize()))
    return;
  op.getProjectionsMutable()[1].set(keys.getInput());
  op.getProjectionsMutable()[2].set(values.getInput());
  op.setHeadsAttr(heads.withCount(heads.getCount(), keys.getGroup()));
}

void copyFormula(ScoreMod &mod, Region &region) {
  Builder b(mod.op);
  Type f32 = b.getF32Type();
  graph::buildBody(region, {f32, b.getI32Type(), f32, f32}, f32, [&](ArrayRef<graph::Expr> x) {
    auto elements = llvm::map_to_vector(mod.arguments, [&](Argument which) { return x[which]; });
    return graph::Evaluation(x[0].getBuilder(), *mod.op.getBody(), elements).get(mod.modified);
  });
}

void fuseAttention(UnfusedAttention parts) {
  auto &[scores, mod, dropout, pv] = parts;
  OpBuilder builder(pv);
  auto attention = graph::AttentionOp::create(
      builder, pv.getLoc(), pv.getType(), /*log_sum_exp=*/nullptr,
      ValueRange{scores.getQuery(), scores.getKey(), pv.getValue()}, scores.getSpans(),
      scores.getMask(), /*rng_keys=*/nullptr, /*key=*/nullptr, mod.positions, mod.buckets,
      mod.queryTerms, mod.keyTerms, scores.getHeads(), scores.getScaleAttr(), /*rate=*/nullptr);
  if (dropout) {
    attention.getRngKeysMutable().assign(dropout.getRngKeys());
    attention.getKeyMutable().assign(dropout.getKey());
    attention.setRateAttr(dropout.getRateAttr());
  }
  if (mod.op)
    copyFormula(mod, attention.getScoreMod());
  shareHeads(attention);
  attention->setDiscardableAttrs(pv->getDiscardableAttrDictionary());
  pv.replaceAllUsesWith(attention.getResult());
}

/// A module is fused in all entry points or in none, so that evaluation rounds as training does.
void fuseModule(ArrayRef<graph::PvOp> instances) {
  for (graph::PvOp pv : instances)
    if (!matchAttention(pv))
      return reportDeclined(
          pv, "attention", "unfused",
          "it is not a plain softmax attention, or its intermediate values have other uses");
  reportApplied(instances.front(), "attention", "fused");
  for (graph::PvOp pv : instances)
    fuseAttention(*matchAttention(pv));
}

struct FuseAttention : impl::FuseAttentionBase<FuseAttention> {
  void runOnOperation() override {
    llvm::MapVector<Location, SmallVector<graph::PvOp>> modules;
    getOperation().walk([&](graph::PvOp pv) {
      if (graph::getDecisions(pv).getFuseAttention())
        modules[pv.getLoc()].push_back(pv);
    });
    for (ArrayRef<graph::PvOp> instances : llvm::make_second_range(modules))
      fuseModule(instances);
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace kiln
