// The patterns that each rewrite one graph op as matmuls and `linalg.generic` ops.
#pragma once

#include "dialects/graph/Annotations.h"
#include "passes/Expand.h"
#include "passes/kernel/Generics.h"

#include "mlir/IR/PatternMatch.h"

namespace kiln {

/// Adds a pattern that replaces each `Op` with what `lower` returns: one value for each result.
template <typename Op, typename Results>
void addLowering(mlir::RewritePatternSet &patterns,
                 Results (*lower)(mlir::ImplicitLocOpBuilder &, Op)) {
  struct Lowering : mlir::OpRewritePattern<Op> {
    Lowering(mlir::MLIRContext *context, decltype(lower) function)
        : mlir::OpRewritePattern<Op>(context), function(function) {}

    mlir::LogicalResult matchAndRewrite(Op op, mlir::PatternRewriter &rewriter) const override {
      expand(rewriter, op, [&](mlir::ImplicitLocOpBuilder &builder) {
        return llvm::SmallVector<mlir::Value>{function(builder, op)};
      });
      return mlir::success();
    }

    decltype(lower) function;
  };
  patterns.add<Lowering>(patterns.getContext(), lower);
}

void addPrimitiveLowerings(mlir::RewritePatternSet &patterns);
void addLayerLowerings(mlir::RewritePatternSet &patterns);
void addAttentionLowerings(mlir::RewritePatternSet &patterns);
void addSequenceLowerings(mlir::RewritePatternSet &patterns);
void addSignalLowerings(mlir::RewritePatternSet &patterns);
void addShardLowerings(mlir::RewritePatternSet &patterns);
void addOptimizerLowerings(mlir::RewritePatternSet &patterns);

} // namespace kiln
