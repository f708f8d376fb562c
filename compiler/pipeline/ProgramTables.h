// Copies a plan into the artifact's tables.
#pragma once

#include "runtime/pef/Program.h"

#include "mlir/IR/BuiltinOps.h"

namespace kiln {

/// The row spaces, buffers, kernels, entry points and parameters. Kernels have no address yet.
pef::ProgramT tabulatePlan(mlir::ModuleOp plan, llvm::ArrayRef<pef::ParameterT> parameters);

} // namespace kiln
