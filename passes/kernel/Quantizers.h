// Rewrites a matmul as `linalg` ops that quantize its operands, an integer matmul, and rescaling.
// Each vector along K gets its own scale, so nothing is calibrated, and a token's result does not
// depend on the other tokens. Matmuls with the same input quantize it only once.
#pragma once

#include "dialects/kernel/Kernel.h"
#include "passes/kernel/Generics.h"

namespace kiln {

/// Multiplies rows of activations with the rows of a weight.
class Int8Quantizer {
public:
  /// Row r is scales[r] · (bytes[r] - zeroPoints[r]).
  struct Tokens {
    mlir::Value bytes, scales, zeroPoints;
  };

  /// Returns the value that replaces `op`. Reports a failure as a rejected decision.
  mlir::FailureOr<mlir::Value> multiply(mlir::ImplicitLocOpBuilder &builder, kernel::MatmulOp op);

private:
  /// By the input and its smoothing.
  llvm::DenseMap<std::pair<mlir::Value, mlir::Attribute>, Tokens> known;
};

/// Multiplies along either dimension of each operand, and so also serves the backward pass.
class Int16Quantizer {
public:
  /// Vector v along K is scales[v] · integers[v].
  struct Operand {
    mlir::Value integers, scales;
  };

  /// Returns the value that replaces `op`. Reports a failure as a rejected decision.
  mlir::FailureOr<mlir::Value> multiply(mlir::ImplicitLocOpBuilder &builder, kernel::MatmulOp op);

private:
  Operand get(mlir::ImplicitLocOpBuilder &builder, mlir::Value matrix, unsigned kDimension);

  /// By the matrix and its dimension that is K.
  llvm::DenseMap<std::pair<mlir::Value, unsigned>, Operand> known;
};

/// The low bits of the integer nearest to input / scale + offset. `offsets` has one for each row,
/// which must include `kernel::integerRounder`.
mlir::Value roundToIntegers(mlir::ImplicitLocOpBuilder &builder, mlir::Value input,
                            mlir::Type element, Access scales, mlir::Value offsets = nullptr);

/// The largest magnitude in each row.
mlir::Value findAbsMax(mlir::ImplicitLocOpBuilder &builder, mlir::Value matrix);

} // namespace kiln
