// A head has little arithmetic and nothing after it to average its errors out, so a flag leaves it
// wider.
#include "compiler/pipeline/SettleInt8.h"

#include "compiler/pipeline/Reconcile.h"
#include "dialects/graph/Annotations.h"
#include "runtime/base/Error.h"

namespace kiln {

/// Zero for a convolution.
static int64_t countInputChannels(mlir::ModuleOp module, llvm::StringRef path) {
  int64_t channels = 0;
  module.walk([&](graph::LinearOp op) {
    if (graph::getModulePaths(op.getLoc()).front() == path)
      channels = op.getWeight().getType().getDimSize(1);
  });
  return channels;
}

static void checkSmoothing(const OpDecisions &op, mlir::ModuleOp module) {
  auto refusal = [&](std::string_view obstacle) {
    return badInput("{}: smoothing cannot be honoured for {}, because {}", op.smoothing.origin,
                    op.site.path, obstacle);
  };
  int64_t channels = countInputChannels(module, op.site.path);
  if (op.precision.value != Precision::Int8)
    throw refusal("its precision is not int8");
  if (op.shard.value == Sharding::Row)
    throw refusal("it is sharded by row");
  if (channels == 0)
    throw refusal("it is a convolution");
  if (op.smoothing.value.rbegin()->first >= channels)
    throw refusal(fmt::format("its input has only the channels 0 to {}", channels - 1));
}

void settleInt8(Decisions &decisions, const Model &model, Precision wider) {
  const ModelOutline &outline = model.getOutline();
  for (OpDecisions &op : decisions.ops) {
    if (op.precision.value != Precision::Int8)
      continue;
    if (model.getPhase() == Phase::Train)
      throw badInput("{}: int8 is for inference. Train in fp32 or bf16, then compile the result "
                     "with --inference",
                     op.precision.origin);
    if (op.site.kind != OpKind::Linear)
      op.precision.resolve(wider, "only linear ops are int8");
    else if (!op.precision.stated && findLayer(outline, op.site.path) == outline.layers.size())
      op.precision.resolve(wider, "only the layers are int8");
  }

  auto smoothed = llvm::make_filter_range(
      decisions.ops, [](const OpDecisions &op) { return !op.smoothing.value.empty(); });
  if (smoothed.empty())
    return;
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  ModelGraph graph = model.buildGraph(&context, model.getMaxSeqLength(), /*decide=*/nullptr);
  for (const OpDecisions &op : smoothed)
    checkSmoothing(op, *graph.module);
}

} // namespace kiln
