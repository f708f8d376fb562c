// Checks requests against the mesh and the target, and searches for a plan that fits in memory.
#include "compiler/pipeline/Requests.h"

#include "runtime/base/ByteSize.h"
#include "runtime/base/Error.h"
#include "runtime/pef/Sharding.h"

namespace kiln {

static constexpr int64_t maxTokenBudget = 1 << 20;

static void checkMesh(Decisions &decisions, Phase phase) {
  ProgramDecisions &program = decisions.program;
  int64_t ranks = program.tensorRanks.value * program.dataRanks.value;
  if (ranks > pef::maxRanks)
    throw badInput("{}: the mesh has {} ranks, and the limit is {}", program.dataRanks.origin,
                   ranks, pef::maxRanks);
  Decision<bool> &optimizer = program.shardOptimizer;
  if (optimizer.value && (phase == Phase::Inference || program.dataRanks.value == 1)) {
    warn(fmt::format("{}: sharding the optimizer has no effect {}", optimizer.origin,
                     phase == Phase::Inference ? "on inference" : "with one data rank"));
    optimizer.value = false;
  }
  for (const OpDecisions &op : decisions.ops)
    if (program.tensorRanks.value == 1 && op.shard.value != Sharding::Replicate)
      throw badInput(R"({}: {} cannot be sharded on one rank. Add --tensor-parallel N, or "mesh": )"
                     R"({{"tensor": N}})",
                     op.shard.origin, op.site.path);
}

int64_t getUsualTokenBudget(const Decisions &decisions, const Model &model, const Target &target) {
  int64_t rows = decisions.trainsAdapter() ? target.getAdapterTokenBudget()
                                           : target.getDefaultTokenBudget(model.getPhase());
  return rows * model.getStride();
}

static void resolveTokenBudget(Decisions &decisions, const Model &model, const Target &target) {
  Decision<std::optional<int64_t>> &budget = decisions.program.tokenBudget;
  int64_t maxSeqLength = model.getMaxSeqLength();
  if (!budget.value)
    budget.resolve(std::max(std::min(getUsualTokenBudget(decisions, model, target), maxTokenBudget),
                            maxSeqLength),
                   "default");
  if (*budget.value < maxSeqLength || *budget.value > maxTokenBudget)
    throw badInput("{}: token_budget is {}, and must be from one sequence of {} tokens "
                   "(--max_seq_length) to {}",
                   budget.origin, *budget.value, maxSeqLength, maxTokenBudget);
}

void checkRequests(Decisions &decisions, const Model &model, const Target &target) {
  Phase phase = model.getPhase();
  checkMesh(decisions, phase);
  for (const Decision<int64_t> &ranks :
       {decisions.program.tensorRanks, decisions.program.dataRanks})
    if (model.isAutograd() && ranks.value > 1)
      throw badInput("{}: a module that PyTorch trains runs on one rank. Wrap it in "
                     "DistributedDataParallel instead",
                     ranks.origin);
  model.resolveUnpad(decisions.program.unpad);
  for (OpDecisions &op : decisions.ops)
    target.checkRequest(op, phase);
  auto isTrained = [](const OpDecisions &op) {
    return op.lora.value || (op.freeze.applies() && !op.freeze.value);
  };
  if (phase == Phase::Train && !model.isAutograd() && llvm::none_of(decisions.ops, isTrained))
    throw badInput("{}: every parameter is frozen, so nothing could be trained",
                   decisions.ops[0].freeze.origin);
  resolveTokenBudget(decisions, model, target);
}

/// The decisions are lowered to a plan, so the figure is exact.
static uint64_t measureMemory(const Model &model, const Target &target,
                              const Decisions &decisions) {
  Session session;
  return pef::memoryUse(planModel(session, model, target, decisions).program, 1);
}

void growTokenBudget(Decisions &decisions, const Model &model, const Target &target,
                     int64_t batchSize) {
  GrowthLimits limits = target.getGrowthLimits(model.getPhase());
  int64_t tokens = std::min({std::min(batchSize, maxTokenBudget) * model.getMaxSeqLength(),
                             limits.tokens * model.getStride(), maxTokenBudget});
  if (decisions.program.tokenBudget.stated || tokens <= *decisions.program.tokenBudget.value)
    return;
  Decisions grown = decisions;
  grown.program.tokenBudget.resolve(tokens, batchOrigin);
  if (measureMemory(model, target, grown) <=
      decisions.program.memoryBudget.value.value_or(limits.memory))
    decisions = std::move(grown);
}

static Decisions withRecomputation(Decisions decisions, const ModelOutline &outline,
                                   size_t layers) {
  for (OpDecisions &op : decisions.ops)
    if (outline.findLayer(op.site.path) < layers && !op.recompute.stated && !op.recompute.value)
      op.recompute.resolve(true, "memory_budget");
  return decisions;
}

void fitMemoryBudget(Decisions &decisions, const Model &model, const Target &target) {
  const Decision<std::optional<uint64_t>> limit = decisions.program.memoryBudget;
  if (!limit.value)
    return;
  auto measure = std::bind_front(measureMemory, std::cref(model), std::cref(target));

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
                   limit.origin, formatByteSize(*limit.value),
                   tokens.stated ? ", with this token_budget," : "",
                   llvm::divideCeil(needed, 1 << 20));
  size_t fewest = *llvm::partition_point(llvm::seq<size_t>(1, layers), [&](size_t count) {
    return measure(withRecomputation(decisions, outline, count)) > *limit.value;
  });
  decisions = withRecomputation(decisions, outline, fewest);
}

} // namespace kiln
