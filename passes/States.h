// The states that training keeps for each parameter.
#pragma once

#include "dialects/graph/Graph.h"

namespace kiln {

/// Declares the state that plays `role` for a parameter, beside it.
graph::StateOp declareState(mlir::SymbolTable &symbols, graph::ParameterOp parameter,
                            graph::Role role);

/// That state, or null if it has not been declared.
graph::StateOp findState(mlir::SymbolTable &symbols, graph::ParameterOp parameter,
                         graph::Role role);

} // namespace kiln
