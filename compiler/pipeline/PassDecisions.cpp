// Converts decisions to attributes, and the passes' reports back to decisions or errors.
#include "compiler/pipeline/PassDecisions.h"

#include "compiler/decisions/Settings.h"
#include "runtime/base/Error.h"

namespace kiln {

/// Null for fp32.
static mlir::Type toType(mlir::MLIRContext *context, Precision precision) {
  switch (precision) {
  case Precision::Fp32:
    return nullptr;
  case Precision::Bf16:
    return mlir::BFloat16Type::get(context);
  case Precision::Fp16:
    return mlir::Float16Type::get(context);
  case Precision::Tf32:
    return mlir::FloatTF32Type::get(context);
  case Precision::Int8:
    return mlir::IntegerType::get(context, 8);
  case Precision::Int16:
    return mlir::IntegerType::get(context, 16);
  }
  llvm_unreachable("unknown precision");
}

graph::DecisionsAttr toAttribute(mlir::MLIRContext *context, const OpDecisions &op,
                                 const ProgramDecisions &program, const ModelOutline &outline) {
  mlir::Type precision = toType(context, op.precision.value);
  llvm::SmallVector<int64_t> pairs;
  for (auto [channel, factor] : op.smoothing.value)
    pairs.append({channel, factor});
  // Only linear ops have the two fusion switches. Other ops keep the attribute's defaults.
  bool isLinear = op.site.kind == OpKind::Linear;
  bool isShardFree = program.tensorRanks.value > 1 && op.shard.applies() && !op.shard.stated;
  const CacheTile &tile = op.tile.value;
  return graph::DecisionsAttr::get(
      context, precision, /*precision_is_default=*/precision && !op.precision.stated,
      op.attention.value == AttentionForm::Fused, !isLinear || op.fuseQkv.value,
      !isLinear || op.fuseEpilogue.value, op.layout.value == WeightLayout::Packed,
      tile.rows.value_or(0), tile.columns.value_or(0), tile.depth.value_or(0),
      op.recompute.value ? 1 + outline.findLayer(op.site.path) : 0, op.freeze.value,
      isShardFree ? graph::Shard::Free : static_cast<graph::Shard>(op.shard.value),
      pairs.empty() ? nullptr : mlir::DenseI64ArrayAttr::get(context, pairs),
      toType(context, op.residual.value), op.approximateGelu.value);
}

graph::MeshAttr toAttribute(mlir::MLIRContext *context, const ProgramDecisions &program) {
  return graph::MeshAttr::get(context, program.tensorRanks.value, program.dataRanks.value,
                              program.shardOptimizer.value);
}

/// A shard that no rule states is blamed on the flag or the line that set the number of ranks.
static Error explainUnshardable(const DecisionReport &report, const Decision<Sharding> &shard,
                                const ProgramDecisions &program) {
  if (report.outcome == DecisionReport::Outcome::Declined)
    return badInput(R"({}: {} cannot be sharded, because {}. Give it "shard": "{}")", shard.origin,
                    report.path, report.reason, report.value);
  return badInput(
      "{}: {} cannot be sharded {}, because {}. Choose another number of ranks, or another "
      "\"shard\" for it, such as \"replicate\"",
      shard.stated ? shard.origin : program.tensorRanks.origin, report.path,
      shard.stated ? "as this rule says" : "by the usual plan", report.reason);
}

void recordReport(const DecisionReport &report, Decisions &decisions) {
  // A report without a reason confirms the request, which is already recorded.
  if (report.reason.empty())
    return;
  auto setting = std::ranges::find(opSettings(), report.key, &Setting<OpDecisions>::name);
  assert(setting != opSettings().end() && "a pass reported an unknown setting");
  auto op = llvm::find_if(decisions.ops, [&](const OpDecisions &one) {
    return one.site.path == report.path && setting->appliesTo(one.site.kind);
  });
  if (op == decisions.ops.end())
    throw failure("a pass reported on {} for '{}', which has no such setting", report.key,
                  report.path);

  using enum DecisionReport::Outcome;
  Decision<Json> request = setting->write(*op);
  if (report.outcome == Rejected || (report.outcome == Declined && request.stated)) {
    if (report.key == "shard")
      throw explainUnshardable(report, op->shard, decisions.program);
    throw badInput("{}: {} cannot be honoured for {}, because {}", request.origin, report.key,
                   report.path, report.reason);
  }
  Json value = request.value.is_boolean() ? Json(report.value == "true") : Json(report.value);
  setting->resolve(*op, value, report.reason);
}

} // namespace kiln
