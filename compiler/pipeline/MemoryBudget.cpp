// Searches by planning, so that the figure that is compared with the budget is the plan's own.
#include "compiler/pipeline/MemoryBudget.h"

#include "compiler/pipeline/Reconcile.h"
#include "runtime/base/ByteSize.h"
#include "runtime/base/Error.h"
#include "runtime/pef/MemoryUse.h"

namespace kiln {

static Decisions withRecomputation(Decisions decisions, const ModelOutline &outline,
                                   size_t layers) {
  for (OpDecisions &op : decisions.ops)
    if (findLayer(outline, op.site.path) < layers && !op.recompute.stated && !op.recompute.value)
      op.recompute.resolve(true, "memory_budget");
  return decisions;
}

void fitMemoryBudget(const Model &model, const Target &target, Decisions &decisions) {
  const Decision<std::optional<uint64_t>> limit = decisions.program.memoryBudget;
  if (!limit.value)
    return;
  Session session;
  auto measure = [&](Decisions candidate) {
    return pef::memoryUse(planModel(session, model, target, candidate).program, 1);
  };

  Decision<std::optional<int64_t>> &tokens = decisions.program.tokenBudget;
  uint64_t needed = measure(decisions);
  while (needed > *limit.value && !tokens.stated && *tokens.value > model.getMaxSeqLength()) {
    tokens.resolve(std::max(*tokens.value * 3 / 4, model.getMaxSeqLength()), "memory_budget");
    needed = measure(decisions);
  }
  if (needed <= *limit.value)
    return;

  const ModelOutline &outline = model.getOutline();
  size_t layers = model.getPhase() == Phase::Train ? outline.layers.size() : 0;
  needed = std::min(needed, measure(withRecomputation(decisions, outline, layers)));
  if (needed > *limit.value)
    throw badInput("{}: the memory budget of {} cannot be met. The smallest that can{} is {}MiB",
                   limit.origin, spellByteSize(*limit.value),
                   tokens.stated ? ", with this token_budget," : "",
                   llvm::divideCeil(needed, 1 << 20));
  size_t fewest = *llvm::partition_point(llvm::seq<size_t>(1, layers), [&](size_t count) {
    return measure(withRecomputation(decisions, outline, count)) > *limit.value;
  });
  decisions = withRecomputation(decisions, outline, fewest);
  reconcileDecisions(decisions, target, model);
}

} // namespace kiln
