// The emitters of loop nests, one for each kind of root op.
#pragma once

#include "compiler/backend/cpu/KernelBuilder.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace kiln::cpu {

void emit(KernelBuilder &builder, mlir::linalg::GenericOp root);
void emit(KernelBuilder &builder, kernel::MatmulOp root);
void emit(KernelBuilder &builder, kernel::PackOp root);
void emit(KernelBuilder &builder, graph::ScoresOp root);
void emit(KernelBuilder &builder, graph::PvOp root);
void emit(KernelBuilder &builder, graph::AttentionOp root);
void emit(KernelBuilder &builder, graph::AttentionGradOp root);
void emit(KernelBuilder &builder, graph::ScatterAddOp root);

} // namespace kiln::cpu
