// The builder that an op's gradient rule is given.
#pragma once

#include "dialects/graph/Graph.h"

namespace kiln::graph {

class Backward : public mlir::ImplicitLocOpBuilder {
public:
  using ImplicitLocOpBuilder::ImplicitLocOpBuilder;
  virtual ~Backward() = default;

  /// Returns the gradient of the op's result. A loss must not ask for it: its gradient is always
  /// one.
  virtual mlir::Value getGradient() const = 0;

  /// Adds a term to the gradient of one of the op's operands.
  virtual void add(mlir::Value operand, mlir::Value term) = 0;

  /// Adds `rows` to an operand's gradient at the rows `indices`, except at `skippedRow`.
  virtual void addRows(mlir::Value operand, mlir::Value indices, mlir::Value rows,
                       mlir::IntegerAttr skippedRow) = 0;
};

/// The gradient of a softmax's input, from its output P and that output's gradient dP:
/// P · (dP - Σ P · dP).
mlir::Value getSoftmaxGradient(mlir::ImplicitLocOpBuilder &builder, mlir::Value output,
                               mlir::Value gradient);

} // namespace kiln::graph
