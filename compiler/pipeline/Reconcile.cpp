// Checks that each decision can take effect.
#include "compiler/pipeline/Reconcile.h"

#include "runtime/base/Error.h"

namespace kiln {

/// Enough rows to hide the reading of the weights, and few enough that a core's activations stay
/// in its share of the last cache.
static constexpr int64_t inferenceTokenBudget = 1024;
/// Enough rows to hide packing the weights twice and adding to their gradients.
static constexpr int64_t trainingTokenBudget = 2048;
static constexpr int64_t maxTokenBudget = 1 << 20;

size_t findLayer(const ModelOutline &outline, llvm::StringRef path) {
  auto holds = [&](const std::string &layer) {
    return path == layer || path.starts_with(layer + ".");
  };
  return llvm::find_if(outline.layers, holds) - outline.layers.begin();
}

graph::DecisionsAttr toAttribute(mlir::MLIRContext *context, const OpDecisions &op,
                                 const ModelOutline &outline) {
  mlir::Type precision;
  if (op.precision.value == Precision::Bf16)
    precision = mlir::BFloat16Type::get(context);
  else if (op.precision.value == Precision::Fp16)
    precision = mlir::Float16Type::get(context);
  // Only linear ops have these two switches. The others keep the attribute's defaults.
  bool isLinear = op.site.kind == OpKind::Linear;
  const CacheTile &tile = op.tile.value;
  return graph::DecisionsAttr::get(
      context, precision, op.attention.value == AttentionForm::Fused, !isLinear || op.fuseQkv.value,
      !isLinear || op.fuseEpilogue.value, op.layout.value == WeightLayout::Packed,
      tile.rows.value_or(0), tile.columns.value_or(0), tile.depth.value_or(0),
      op.recompute.value ? 1 + findLayer(outline, op.site.path) : 0, op.freeze.value,
      static_cast<graph::Shard>(op.shard.value));
}

graph::MeshAttr toAttribute(mlir::MLIRContext *context, const ProgramDecisions &program) {
  return graph::MeshAttr::get(context, program.tensorRanks.value, program.dataRanks.value,
                              program.shardOptimizer.value);
}

static void checkAgainstTarget(const OpDecisions &op, const cpu::Target &target) {
  if (op.precision.value == Precision::Fp16 && !target.supportsFp16())
    throw badInput("{}: the target {} cannot convert fp16. Use bf16, or --target x86-64-v3",
                   op.precision.origin, target.name);
  auto checkMultiple = [&](std::string_view key, std::optional<int64_t> size, int64_t unit) {
    if (size.value_or(0) % unit != 0)
      throw badInput("{}: the tile's {} must be a multiple of {} on the target {}, and is {}",
                     op.tile.origin, key, unit, target.name, *size);
  };
  checkMultiple("columns", op.tile.value.columns, target.tiles.columns);
  checkMultiple("depth", op.tile.value.depth, kernel::PanelsAttr::depthMultiple);
}

static bool areDecidedAlike(const OpDecisions &a, const OpDecisions &b) {
  auto tie = [](const OpDecisions &op) {
    return std::tie(op.precision.value, op.fuseQkv.value, op.fuseEpilogue.value, op.layout.value,
                    op.tile.value, op.shard.value, op.recompute.value, op.freeze.value);
  };
  return tie(a) == tie(b);
}

/// A model computes an attention's query, key and value just before the attention itself.
static void reconcileQkvFusion(llvm::MutableArrayRef<OpDecisions> projections,
                               const OpDecisions &attention) {
  std::string_view obstacle;
  if (attention.attention.value == AttentionForm::Unfused)
    obstacle = "its attention is unfused";
  else if (!areDecidedAlike(projections[0], projections[1]) ||
           !areDecidedAlike(projections[0], projections[2]))
    obstacle = "the decisions for its query, key and value differ";
  else if (projections[0].shard.value == Sharding::Row)
    obstacle = "its query, key and value are sharded by row";
  else
    return;
  for (OpDecisions &op : projections) {
    if (op.fuseQkv.value && op.fuseQkv.stated)
      throw badInput("{}: fuse_qkv cannot be honoured for {}, because {}", op.fuseQkv.origin,
                     op.site.path, obstacle);
    if (op.fuseQkv.value)
      op.fuseQkv.settle(false, obstacle);
  }
}

static void keepUnfused(OpDecisions &op, std::string_view obstacle) {
  if (op.attention.value == AttentionForm::Unfused)
    return;
  if (op.attention.stated)
    throw badInput("{}: fused attention cannot be honoured for {}, because {}", op.attention.origin,
                   op.site.path, obstacle);
  op.attention.settle(AttentionForm::Unfused, obstacle);
}

void reconcileDecisions(Decisions &decisions, const cpu::Target &target, const Model &model) {
  bool isTraining = model.getPhase() == Phase::Train;
  int64_t maxSeqLength = model.getMaxSeqLength();
  for (auto [index, op] : llvm::enumerate(decisions.ops)) {
    checkAgainstTarget(op, target);
    if (op.site.kind != OpKind::Attention)
      continue;
    if (isTraining && model.hasAttentionBias())
      keepUnfused(op, "its bias by distance is trained");
    reconcileQkvFusion(llvm::MutableArrayRef(decisions.ops).slice(index - 3, 3), op);
  }

  auto learns = [](const OpDecisions &op) { return !op.freeze.origin.empty() && !op.freeze.value; };
  if (isTraining && llvm::none_of(decisions.ops, learns))
    throw badInput("{}: every parameter is frozen, so nothing could be trained",
                   decisions.ops[0].freeze.origin);

  Decision<std::optional<int64_t>> &budget = decisions.program.tokenBudget;
  if (!budget.value)
    budget.settle(std::max(isTraining ? trainingTokenBudget : inferenceTokenBudget, maxSeqLength),
                  "default");
  if (*budget.value < maxSeqLength || *budget.value > maxTokenBudget)
    throw badInput("{}: token_budget is {}, and must be from one sequence of {} tokens "
                   "(--max_seq_length) to {}",
                   budget.origin, *budget.value, maxSeqLength, maxTokenBudget);
}

} // namespace kiln
