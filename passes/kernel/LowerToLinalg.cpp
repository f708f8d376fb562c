// Rewrites ops as matmuls and `linalg.generic` ops. Attention and scatter_add stay whole,
// because no loop nest over rectangular tensors describes them.
#include "passes/Passes.h"
#include "passes/kernel/Lowering.h"

#include "mlir/Transforms/WalkPatternRewriteDriver.h"

using namespace mlir;

namespace kiln {

#define GEN_PASS_DEF_LOWERTOLINALG
#include "passes/Passes.h.inc"

namespace {

struct LowerToLinalg : impl::LowerToLinalgBase<LowerToLinalg> {
  void runOnOperation() override {
    RewritePatternSet patterns(&getContext());
    addPrimitiveLowerings(patterns);
    addLayerLowerings(patterns);
    addAttentionLowerings(patterns);
    addSequenceLowerings(patterns);
    addSignalLowerings(patterns);
    addShardLowerings(patterns);
    addOptimizerLowerings(patterns);
    FrozenRewritePatternSet lowerings(std::move(patterns));
    walkAndApplyPatterns(getOperation(), lowerings);
    // The composites that are left have no lowering of their own.
    decomposeComposites(getOperation(), [](Operation *) { return true; });
    walkAndApplyPatterns(getOperation(), lowerings);
  }
};

} // namespace
} // namespace kiln
