// The graph dialect: a model as named tensor operations.
#pragma once

#include "dialects/graph/Expr.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/SymbolTable.h"
#include "mlir/Interfaces/DestinationStyleOpInterface.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

namespace kiln::graph {
class Backward;
} // namespace kiln::graph

#include "dialects/graph/Dialect.h.inc"
#include "dialects/graph/Enums.h.inc"

#include "dialects/graph/Factor.h"
#include "dialects/graph/Interfaces.h.inc"

#define GET_ATTRDEF_CLASSES
#include "dialects/graph/Attributes.h.inc"

#include "dialects/graph/Rows.h"

#define GET_OP_CLASSES
#include "dialects/graph/Ops.h.inc"
