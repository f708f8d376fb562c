// Lets `linalg.generic` ops exchange a tensor in 16 bits, while their arithmetic stays in fp32.
#pragma once

#include "mlir/IR/Builders.h"

namespace kiln {

/// A `linalg.generic` that rounds a tensor to `element`.
mlir::Value createRounding(mlir::ImplicitLocOpBuilder builder, mlir::Value value,
                           mlir::Type element);

/// Whether the use is an input of a `linalg.generic`, or a read of one element in its body.
bool canReadNarrowed(mlir::OpOperand &use);

/// Makes such a use read a 16-bit tensor in place of an fp32 one.
void readNarrowed(mlir::OpOperand &use, mlir::Value narrowed);

/// Whether every use of an activation can read it in 16 bits, without an output being rounded.
bool canNarrow(mlir::Value value);

/// Gives these uses a 16-bit tensor, which also replaces each user that only rounds to its type.
void redirectToNarrowed(llvm::ArrayRef<mlir::OpOperand *> uses, mlir::Value narrowed);

/// The value's present uses, which the caller may then change.
llvm::SmallVector<mlir::OpOperand *> collectUses(mlir::Value value);

} // namespace kiln
