// The plan dialect: a model as buffers and launches.
#pragma once

#include "dialects/kernel/Kernel.h"

#include "dialects/plan/Dialect.h.inc"
#include "dialects/plan/Enums.h.inc"

#define GET_TYPEDEF_CLASSES
#include "dialects/plan/Types.h.inc"

#define GET_OP_CLASSES
#include "dialects/plan/Ops.h.inc"

namespace kiln::plan {

/// The types of a kernel's arguments, then of its results.
llvm::SmallVector<mlir::Type> getSignature(KernelOp kernel);

/// The types of a launch's inputs, then of its outputs, with tensors in place of buffers.
llvm::SmallVector<mlir::Type> getSignature(LaunchOp launch);

/// Returns the first window of the same row space. A kernel is compiled for it, and serves all
/// windows.
graph::RowsAttr getFirstWindow(graph::RowsAttr rows);

/// The row spaces whose counts follow these arguments in a kernel's call.
llvm::SmallVector<graph::RowsAttr> getRowSpaces(mlir::TypeRange signature);

} // namespace kiln::plan
