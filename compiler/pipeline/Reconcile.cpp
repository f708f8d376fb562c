// Checks that each decision can take effect.
#include "compiler/pipeline/Reconcile.h"

#include "runtime/base/Error.h"

#include "llvm/ADT/StringSet.h"

namespace kiln {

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
  else if (op.precision.value == Precision::Tf32)
    precision = mlir::FloatTF32Type::get(context);
  else if (op.precision.value == Precision::Int8)
    precision = mlir::IntegerType::get(context, 8);
  llvm::SmallVector<int64_t> pairs;
  for (auto [channel, factor] : op.smoothing.value)
    pairs.append({channel, factor});
  // Only linear ops have these two switches. The others keep the attribute's defaults.
  bool isLinear = op.site.kind == OpKind::Linear;
  const CacheTile &tile = op.tile.value;
  return graph::DecisionsAttr::get(
      context, precision, op.attention.value == AttentionForm::Fused, !isLinear || op.fuseQkv.value,
      !isLinear || op.fuseEpilogue.value, op.layout.value == WeightLayout::Packed,
      tile.rows.value_or(0), tile.columns.value_or(0), tile.depth.value_or(0),
      op.recompute.value ? 1 + findLayer(outline, op.site.path) : 0, op.freeze.value,
      static_cast<graph::Shard>(op.shard.value),
      pairs.empty() ? nullptr : mlir::DenseI64ArrayAttr::get(context, pairs));
}

graph::MeshAttr toAttribute(mlir::MLIRContext *context, const ProgramDecisions &program) {
  return graph::MeshAttr::get(context, program.tensorRanks.value, program.dataRanks.value,
                              program.shardOptimizer.value);
}

static bool areDecidedAlike(const OpDecisions &a, const OpDecisions &b) {
  auto tie = [](const OpDecisions &op) {
    return std::tie(op.precision.value, op.smoothing.value, op.fuseQkv.value, op.fuseEpilogue.value,
                    op.layout.value, op.tile.value, op.shard.value, op.recompute.value,
                    op.freeze.value);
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
      op.fuseQkv.resolve(false, obstacle);
  }
}

/// A decoder's attention to its caches has no site of its own, and takes its projections apart.
static void keepCachedProjectionsApart(Decisions &decisions) {
  llvm::StringSet<> attentions;
  for (const OpDecisions &op : decisions.ops)
    if (op.site.kind == OpKind::Attention)
      attentions.insert(op.site.path);
  for (OpDecisions &op : decisions.ops) {
    auto [owner, name] = llvm::StringRef(op.site.path).rsplit('.');
    if (op.fuseQkv.value && llvm::is_contained({"q_proj", "k_proj", "v_proj"}, name) &&
        !attentions.contains(owner))
      op.fuseQkv.resolve(false, "its attention reads keys and values from a cache");
  }
}

static void keepUnfused(OpDecisions &op, std::string_view obstacle) {
  if (op.attention.value == AttentionForm::Unfused)
    return;
  if (op.attention.stated)
    throw badInput("{}: fused attention cannot be honoured for {}, because {}", op.attention.origin,
                   op.site.path, obstacle);
  op.attention.resolve(AttentionForm::Unfused, obstacle);
}

/// A look-up has no arithmetic to speed up, and training keeps its table in fp32 in any case.
static void keepEmbeddingsWide(Decisions &decisions) {
  for (OpDecisions &op : decisions.ops)
    if (op.site.kind == OpKind::Embedding && !op.precision.stated &&
        (op.precision.value == Precision::Bf16 || op.precision.value == Precision::Fp16))
      op.precision.resolve(Precision::Fp32, "embeddings are trained in fp32, as under autocast");
}

void reconcileDecisions(Decisions &decisions, const Target &target, const Model &model) {
  bool isTraining = model.getPhase() == Phase::Train;
  int64_t maxSeqLength = model.getMaxSeqLength();
  target.reconcile(decisions, model);
  if (isTraining)
    keepEmbeddingsWide(decisions);
  for (auto [index, op] : llvm::enumerate(decisions.ops)) {
    if (op.site.kind != OpKind::Attention)
      continue;
    if (isTraining && model.hasAttentionBias())
      keepUnfused(op, "its bias by distance is trained");
    reconcileQkvFusion(llvm::MutableArrayRef(decisions.ops).slice(index - 3, 3), op);
  }
  keepCachedProjectionsApart(decisions);

  auto learns = [](const OpDecisions &op) { return !op.freeze.origin.empty() && !op.freeze.value; };
  if (isTraining && llvm::none_of(decisions.ops, learns))
    throw badInput("{}: every parameter is frozen, so nothing could be trained",
                   decisions.ops[0].freeze.origin);

  Decision<std::optional<int64_t>> &budget = decisions.program.tokenBudget;
  if (!budget.value)
    budget.resolve(std::max(target.getDefaultTokenBudget(model.getPhase()), maxSeqLength),
                   "default");
  if (*budget.value < maxSeqLength || *budget.value > maxTokenBudget)
    throw badInput("{}: token_budget is {}, and must be from one sequence of {} tokens "
                   "(--max_seq_length) to {}",
                   budget.origin, *budget.value, maxSeqLength, maxTokenBudget);
}

} // namespace kiln
