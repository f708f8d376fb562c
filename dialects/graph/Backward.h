// What an op's gradient rule builds with.
#pragma once

#include "dialects/graph/Graph.h"

namespace kiln::graph {

class Backward : public mlir::ImplicitLocOpBuilder {
public:
  using ImplicitLocOpBuilder::ImplicitLocOpBuilder;
  virtual ~Backward() = default;

  /// The gradient of the op's result. A loss has none: its gradient is one.
  virtual mlir::Value getGradient() const = 0;

  /// Adds a term to the gradient of one of the op's operands.
  virtual void add(mlir::Value operand, mlir::Value term) = 0;

  /// Adds `rows` to the rows at `indices` of an operand's gradient, but none to `skippedRow`.
  virtual void addRows(mlir::Value operand, mlir::Value indices, mlir::Value rows,
                       mlir::IntegerAttr skippedRow) = 0;
};

} // namespace kiln::graph
