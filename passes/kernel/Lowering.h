// The patterns that each rewrite one graph op as matmuls and `linalg.generic` ops.
#pragma once

#include "dialects/graph/Annotations.h"
#include "passes/kernel/Generics.h"

#include "mlir/IR/PatternMatch.h"

namespace kiln {

/// Adds a pattern that replaces each `Op` with what `lower` returns: one value for each result. The
/// new ops inherit the op's decisions, and the producer of the first result inherits its label.
template <typename Op, typename Results>
void addLowering(mlir::RewritePatternSet &patterns,
                 Results (*lower)(mlir::ImplicitLocOpBuilder &, Op)) {
  struct Lowering : mlir::OpRewritePattern<Op> {
    Lowering(mlir::MLIRContext *context, decltype(lower) function)
        : mlir::OpRewritePattern<Op>(context), function(function) {}

    mlir::LogicalResult matchAndRewrite(Op op, mlir::PatternRewriter &rewriter) const override {
      mlir::ImplicitLocOpBuilder builder(op.getLoc(), rewriter);
      mlir::Operation *before = op->getPrevNode();
      llvm::SmallVector<mlir::Value> results{function(builder, op)};
      for (mlir::Operation *made = op->getPrevNode(); made != before; made = made->getPrevNode())
        graph::setDecisions(made, graph::getDecisions(op));
      graph::setLabel(results[0].getDefiningOp(), graph::getLabel(op));
      rewriter.replaceOp(op, results);
      return mlir::success();
    }

    decltype(lower) function;
  };
  patterns.add<Lowering>(patterns.getContext(), lower);
}

void addPrimitiveLowerings(mlir::RewritePatternSet &patterns);
void addLayerLowerings(mlir::RewritePatternSet &patterns);
void addActivationLowerings(mlir::RewritePatternSet &patterns);
void addNormLowerings(mlir::RewritePatternSet &patterns);
void addAttentionLowerings(mlir::RewritePatternSet &patterns);
void addPoolingLowerings(mlir::RewritePatternSet &patterns);
void addLossLowerings(mlir::RewritePatternSet &patterns);
void addSignalLowerings(mlir::RewritePatternSet &patterns);
void addShardLowerings(mlir::RewritePatternSet &patterns);
void addOptimizerLowerings(mlir::RewritePatternSet &patterns);

} // namespace kiln
