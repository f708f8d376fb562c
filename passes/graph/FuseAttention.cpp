// Rewrites softmax(Q·Kᵀ)·V as one op that never materializes the scores. The scores may have a
// bias, and the probabilities a dropout.
#include "dialects/graph/Annotations.h"
#include "passes/DeadOps.h"
#include "passes/DecisionReport.h"
#include "passes/Passes.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace kiln {

#define GEN_PASS_DEF_FUSEATTENTION
#include "passes/Passes.h.inc"

namespace {

/// The ops of an attention as the front end writes it. `biased` and `dropout` may be null.
struct UnfusedAttention {
  graph::ScoresOp scores;
  graph::AddOp biased;
  graph::DropoutOp dropout;
  graph::PvOp pv;
};

/// The producer of a value that has no other use.
template <typename Op>
Op getSoleProducer(Value value) {
  return value.hasOneUse() ? value.getDefiningOp<Op>() : nullptr;
}

std::optional<UnfusedAttention> matchAttention(graph::PvOp pv) {
  auto dropout = getSoleProducer<graph::DropoutOp>(pv.getWeights());
  auto softmax = getSoleProducer<graph::SoftmaxOp>(dropout ? dropout.getInput() : pv.getWeights());
  if (!softmax || pv.getTransposed() || !pv.getScale().isExactlyValue(1))
    return std::nullopt;
  auto biased = getSoleProducer<graph::AddOp>(softmax.getInput());
  auto scores = getSoleProducer<graph::ScoresOp>(biased ? biased.getLhs() : softmax.getInput());
  if (!scores || scores.getSpans() != pv.getSpans() || scores.getHeads() != pv.getHeads() ||
      graph::getDecisions(scores) != graph::getDecisions(pv))
    return std::nullopt;
  return UnfusedAttention{scores, biased, dropout, pv};
}

void fuseAttention(UnfusedAttention parts) {
  auto [scores, biased, dropout, pv] = parts;
  OpBuilder builder(pv);
  auto attention = graph::AttentionOp::create(
      builder, pv.getLoc(), pv.getType(), /*log_sum_exp=*/nullptr,
      ValueRange{scores.getQuery(), scores.getKey(), pv.getValue()}, scores.getSpans(),
      scores.getMask(), /*rngKeys=*/nullptr, /*key=*/nullptr, scores.getHeads(),
      scores.getScaleAttr(), /*rate=*/nullptr, biased ? biased.getRhs() : Value());
  if (dropout) {
    attention.getRngKeysMutable().assign(dropout.getRngKeys());
    attention.getKeyMutable().assign(dropout.getKey());
    attention.setRateAttr(dropout.getRateAttr());
  }
  attention->setDiscardableAttrs(pv->getDiscardableAttrDictionary());
  pv.replaceAllUsesWith(attention.getResult());
}

/// "32, 64 or 128".
std::string formatAlternatives(ArrayRef<int64_t> numbers) {
  std::string others = llvm::join(llvm::map_range(numbers.drop_back(), llvm::itostr), ", ");
  return others + (others.empty() ? "" : " or ") + llvm::itostr(numbers.back());
}

class FuseAttention : public impl::FuseAttentionBase<FuseAttention> {
public:
  using Base::Base;

private:
  /// A module is fused in all entry points or in none, so that evaluation rounds as training does.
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

  void fuseModule(ArrayRef<graph::PvOp> instances) const {
    for (graph::PvOp pv : instances)
      if (std::string obstacle = findObstacle(pv); !obstacle.empty())
        return reportDeclined(pv, "attention", "unfused", obstacle);
    reportApplied(instances.front(), "attention", "fused");
    for (graph::PvOp pv : instances)
      fuseAttention(*matchAttention(pv));
  }

  /// Why the attention that ends in `pv` cannot be fused, or an empty string.
  std::string findObstacle(graph::PvOp pv) const {
    if (!missingFeature.empty())
      return "fused attention needs " + missingFeature.getValue();
    if (only16Bit &&
        !isa_and_present<BFloat16Type, Float16Type>(graph::getDecisions(pv).getPrecision()))
      return "fused attention needs bf16 or fp16";
    if (int64_t size = pv.getHeads().getSize();
        !headSizes.empty() && !llvm::is_contained(headSizes, size))
      return "fused attention needs heads of " + formatAlternatives(llvm::to_vector(headSizes)) +
             ", not " + llvm::itostr(size);
    std::optional<UnfusedAttention> parts = matchAttention(pv);
    if (!parts)
      return "it is not a plain softmax attention, or its intermediate values have other uses";
    // The fused op's gradient rule does not cover the bias.
    if (parts->biased &&
        pv->getParentOfType<graph::EntryOp>().getRole() == graph::EntryRole::Accumulate)
      return "its bias by distance is trained";
    return "";
  }
};

} // namespace
} // namespace kiln
