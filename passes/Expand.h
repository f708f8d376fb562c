// Replaces an op with several simpler ones.
#pragma once

#include "dialects/graph/Graph.h"

#include "mlir/IR/PatternMatch.h"

namespace kiln {

/// Replaces `op` with what `build` returns. The new ops inherit the op's location and decisions,
/// and the producer of the first result inherits its label.
void expand(mlir::RewriterBase &rewriter, mlir::Operation *op,
            llvm::function_ref<llvm::SmallVector<mlir::Value>(mlir::ImplicitLocOpBuilder &)> build);

/// Replaces each composite that `shouldExpand` accepts with its decomposition.
void decomposeComposites(mlir::ModuleOp module,
                         llvm::function_ref<bool(mlir::Operation *)> shouldExpand);

} // namespace kiln
