// The states that training keeps for each parameter.
#pragma once

#include "dialects/graph/Graph.h"

namespace kiln {

/// Declares a parameter's state with this role, right after the parameter. Its type defaults to the
/// parameter's.
graph::StateOp declareState(mlir::SymbolTable &symbols, graph::ParameterOp parameter,
                            graph::Role role, mlir::RankedTensorType type = nullptr);

/// That state, or null if it has not been declared.
graph::StateOp findState(mlir::SymbolTable &symbols, graph::ParameterOp parameter,
                         graph::Role role);

} // namespace kiln
