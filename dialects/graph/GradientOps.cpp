// The rules of the gradient ops.
#include "dialects/graph/Graph.h"

namespace kiln::graph {

llvm::MutableArrayRef<mlir::OpOperand> MatmulOp::getNarrowableOperands() {
  return (*this)->getOpOperands();
}

} // namespace kiln::graph
